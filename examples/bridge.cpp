// A service that passes each region on to another tool, here as a line of text.
//
//     CALI_SERVICES_ENABLE=lines CALI_LINES_PREFIX=app ./bridge
#include <caliper/AnnotationBinding.h>
#include <caliper/cali.h>

#include <cstdio>

class Lines : public cali::AnnotationBinding
{
    std::string m_prefix;

    const char* service_tag() const override { return "lines"; }

    void initialize(cali::Caliper*, cali::Channel* channel) override
    {
        m_prefix = channel->config().init("lines", { { "prefix", "caliper" } }).get("prefix").to_string();
    }

    void on_begin(cali::Caliper*, const cali::Attribute&, const cali::Variant& name) override
    {
        std::printf("%s: enter %s\n", m_prefix.c_str(), name.to_string().c_str());
    }

    void on_end(cali::Caliper*, const cali::Attribute&, const cali::Variant& name) override
    {
        std::printf("%s: leave %s\n", m_prefix.c_str(), name.to_string().c_str());
    }
};

int main()
{
    const cali::CaliperService services[] = { { "lines", cali::AnnotationBinding::make_binding<Lines> }, { nullptr, nullptr } };
    cali::Caliper::add_services(services);

    CALI_CXX_MARK_FUNCTION;
    for (const char* phase : { "assemble", "solve" }) {
        CALI_CXX_MARK_SCOPE(phase);
    }
}
