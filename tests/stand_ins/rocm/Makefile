# make -f THIS SDK_VERSION=N builds the stand-ins for ROCm's libraries in the present folder. N is 500 for ROCm 6.3, 600 for
# 6.4 and 10000 for 7.0.
HERE := $(dir $(MAKEFILE_LIST))
VPATH = $(HERE) $(HERE)..
CFLAGS = -O1 -fPIC -fexceptions -pthread -Wall -Wextra -Werror -DSDK_VERSION=$(SDK_VERSION)
CXXFLAGS = $(CFLAGS)

all: libamdhip64.so librocprofiler-sdk.so librocprofiler-sdk-roctx.so
librocprofiler-register.so: register.o
libhsa-runtime64.so: hsa.o device.o librocprofiler-register.so
libamdhip64.so: hip.o libhsa-runtime64.so librocprofiler-register.so
librocprofiler-sdk-roctx.so: roctx.o librocprofiler-register.so
librocprofiler-sdk.so: sdk.o calls.o records.o counters.o topology.o libhsa-runtime64.so

%.so:
	$(CXX) -shared -pthread -Wl,--as-needed,-soname,$@,-rpath,'$$ORIGIN' $^ -ldl -o $@
