! Caliper for Fortran. The C headers document each call. Trailing blanks of a string do not count.
!
! The objects of this module are linked into libcaliper, which C programs load too. So nothing here may need the
! compiler's run-time library: no trim, no // and no allocate without stat.
module caliper_mod
  use, intrinsic :: iso_c_binding, only: c_int, c_int64_t, c_long, c_null_ptr, c_ptr, c_size_t
  use, intrinsic :: iso_c_binding, only: c_associated, c_bool, c_char, c_double, c_null_char
  implicit none
  private :: c_associated, c_bool, c_char, c_double, c_null_char, c_text, trimmed_length

  integer, parameter :: cali_id_t = c_int64_t, cali_context_t = c_int64_t

  integer(c_int), parameter :: cali_attr_default = 0, cali_attr_asvalue = 1, cali_attr_nomerge = 2
  integer(c_int), parameter :: cali_attr_scope_process = 12, cali_attr_scope_thread = 20, cali_attr_scope_task = 24
  integer(c_int), parameter :: cali_attr_skip_events = 64, cali_attr_hidden = 128, cali_attr_nested = 256
  integer(c_int), parameter :: cali_attr_global = 512, cali_attr_unaligned = 1024, cali_attr_aggregatable = 2048

  integer(c_int), parameter :: cali_type_inv = 0, cali_type_usr = 1, cali_type_int = 2, cali_type_uint = 3
  integer(c_int), parameter :: cali_type_string = 4, cali_type_addr = 5, cali_type_double = 6, cali_type_bool = 7
  integer(c_int), parameter :: cali_type_type = 8, cali_type_ptr = 9

  integer(c_int), parameter :: cali_flush_clear_buffers = 1

  ! The kinds of region of cali_impl.h.
  integer(c_int), parameter, private :: plain_region = 0, function_region = 1, loop_region = 3, phase_region = 4
  integer(c_int), parameter, private :: comm_region = 5

  type, bind(c) :: cali_SHROUD_capsule_data
    type(c_ptr) :: addr = c_null_ptr
    integer(c_int) :: idtor = 0
  end type

  type, bind(c) :: cali_SHROUD_array
    type(cali_SHROUD_capsule_data) :: cxx
    type(c_ptr) :: base_addr = c_null_ptr
    integer(c_int) :: type = 0
    integer(c_size_t) :: elem_len = 0, size = 0
    integer(c_int) :: rank = -1
    integer(c_long) :: shape(7) = 0
  end type

  ! A region that ends without being named again.
  type :: ScopeAnnotation
    type(cali_SHROUD_capsule_data) :: cxxmem
  contains
    procedure :: end => ScopeAnnotation_end
    procedure :: get_instance => ScopeAnnotation_get_instance
    procedure :: set_instance => ScopeAnnotation_set_instance
    procedure :: associated => ScopeAnnotation_associated
  end type

  ! The values of one attribute, which is created with the type of the first.
  type :: Annotation
    type(cali_SHROUD_capsule_data) :: cxxmem
  contains
    procedure :: delete => Annotation_delete
    procedure :: begin_int => Annotation_begin_int
    procedure :: begin_string => Annotation_begin_string
    procedure :: set_int => Annotation_set_int
    procedure :: set_string => Annotation_set_string
    procedure :: end => Annotation_end
    procedure :: get_instance => Annotation_get_instance
    procedure :: set_instance => Annotation_set_instance
    procedure :: associated => Annotation_associated
    generic :: begin => begin_int, begin_string
    generic :: set => set_int, set_string
  end type

  ! Runs the recipes that config strings name.
  type :: ConfigManager
    type(cali_SHROUD_capsule_data) :: cxxmem
  contains
    procedure :: delete => ConfigManager_delete
    procedure :: set_default_parameter => ConfigManager_set_default_parameter
    procedure :: set_default_parameter_for_config => ConfigManager_set_default_parameter_for_config
    procedure :: add_config_spec => ConfigManager_add_config_spec
    procedure :: add_option_spec => ConfigManager_add_option_spec
    procedure :: add => ConfigManager_add
    procedure :: error => ConfigManager_error
    procedure :: error_msg => ConfigManager_error_msg
    procedure :: start => ConfigManager_start
    procedure :: stop => ConfigManager_stop
    procedure :: flush => ConfigManager_flush
    procedure :: get_instance => ConfigManager_get_instance
    procedure :: set_instance => ConfigManager_set_instance
    procedure :: associated => ConfigManager_associated
  end type

  ! The times of regions as numbers.
  type :: BufferedRegionProfile
    type(cali_SHROUD_capsule_data) :: cxxmem
  contains
    procedure :: delete => BufferedRegionProfile_delete
    procedure :: start => BufferedRegionProfile_start
    procedure :: stop => BufferedRegionProfile_stop
    procedure :: clear => BufferedRegionProfile_clear
    procedure :: fetch_exclusive_region_times => BufferedRegionProfile_fetch_exclusive_region_times
    procedure :: fetch_inclusive_region_times => BufferedRegionProfile_fetch_inclusive_region_times
    procedure :: total_profiling_time => BufferedRegionProfile_total_profiling_time
    procedure :: total_region_time => BufferedRegionProfile_total_region_time
    procedure :: region_time => BufferedRegionProfile_region_time
    procedure :: get_instance => BufferedRegionProfile_get_instance
    procedure :: set_instance => BufferedRegionProfile_set_instance
    procedure :: associated => BufferedRegionProfile_associated
  end type

  interface ScopeAnnotation
    module procedure ScopeAnnotation_begin
  end interface

  interface Annotation
    module procedure Annotation_new, Annotation_new_with_properties
  end interface

  interface ConfigManager
    module procedure ConfigManager_new
  end interface

  interface BufferedRegionProfile
    module procedure BufferedRegionProfile_new
  end interface

  interface Annotation_begin
    module procedure Annotation_begin_int, Annotation_begin_string
  end interface

  interface Annotation_set
    module procedure Annotation_set_int, Annotation_set_string
  end interface

  interface operator(==)
    module procedure ScopeAnnotation_eq, Annotation_eq, ConfigManager_eq, BufferedRegionProfile_eq
  end interface

  interface operator(/=)
    module procedure ScopeAnnotation_ne, Annotation_ne, ConfigManager_ne, BufferedRegionProfile_ne
  end interface

  interface cali_begin_iteration
    module procedure begin_iteration, begin_long_iteration
  end interface
  private :: begin_iteration, begin_long_iteration

  include 'caliper_mod_c.inc'

contains

  pure integer(c_size_t) function trimmed_length(string)
    character(len=*), intent(in) :: string
    trimmed_length = c_cali_impl_trimmed_length(string, len(string, c_size_t))
  end function

  ! A string as C wants it.
  pure function c_text(string)
    character(len=*), intent(in) :: string
    character(kind=c_char, len=len(string) + 1) :: c_text
    integer(c_size_t) :: length
    length = trimmed_length(string)
    c_text(:length) = string(:length)
    c_text(length + 1:length + 1) = c_null_char
  end function

  include 'caliper_mod_marks.inc'
  include 'caliper_mod_objects.inc'
  include 'caliper_mod_identity.inc'
end module
