! The constructors and methods of the types of caliper_mod.

function ScopeAnnotation_begin(name) result(obj)
  character(len=*), intent(in) :: name
  type(ScopeAnnotation) :: obj
  type(c_ptr) :: address
  address = c_ScopeAnnotation_begin(c_text(name), obj%cxxmem)
end function

subroutine ScopeAnnotation_end(obj)
  class(ScopeAnnotation), intent(inout) :: obj
  call c_ScopeAnnotation_end(obj%cxxmem)
end subroutine

function Annotation_new(key) result(obj)
  character(len=*), intent(in) :: key
  type(Annotation) :: obj
  type(c_ptr) :: address
  address = c_Annotation_new(c_text(key), obj%cxxmem)
end function

function Annotation_new_with_properties(key, properties) result(obj)
  character(len=*), intent(in) :: key
  integer(c_int), value :: properties
  type(Annotation) :: obj
  type(c_ptr) :: address
  address = c_Annotation_new_with_properties(c_text(key), properties, obj%cxxmem)
end function

subroutine Annotation_delete(obj)
  class(Annotation), intent(inout) :: obj
  call c_Annotation_delete(obj%cxxmem)
end subroutine

subroutine Annotation_begin_int(obj, val)
  class(Annotation), intent(in) :: obj
  integer(c_int), value :: val
  call c_Annotation_begin_int(obj%cxxmem, val)
end subroutine

subroutine Annotation_begin_string(obj, val)
  class(Annotation), intent(in) :: obj
  character(len=*), intent(in) :: val
  call c_Annotation_begin_string(obj%cxxmem, c_text(val))
end subroutine

subroutine Annotation_set_int(obj, val)
  class(Annotation), intent(in) :: obj
  integer(c_int), value :: val
  call c_Annotation_set_int(obj%cxxmem, val)
end subroutine

subroutine Annotation_set_string(obj, val)
  class(Annotation), intent(in) :: obj
  character(len=*), intent(in) :: val
  call c_Annotation_set_string(obj%cxxmem, c_text(val))
end subroutine

subroutine Annotation_end(obj)
  class(Annotation), intent(in) :: obj
  call c_Annotation_end(obj%cxxmem)
end subroutine

function ConfigManager_new() result(obj)
  type(ConfigManager) :: obj
  type(c_ptr) :: address
  address = c_ConfigManager_new(obj%cxxmem)
end function

subroutine ConfigManager_delete(obj)
  class(ConfigManager), intent(inout) :: obj
  call c_ConfigManager_delete(obj%cxxmem)
end subroutine

subroutine ConfigManager_set_default_parameter(obj, option, val)
  class(ConfigManager), intent(in) :: obj
  character(len=*), intent(in) :: option, val
  call c_ConfigManager_set_default_parameter(obj%cxxmem, c_text(option), c_text(val))
end subroutine

subroutine ConfigManager_set_default_parameter_for_config(obj, config, option, val)
  class(ConfigManager), intent(in) :: obj
  character(len=*), intent(in) :: config, option, val
  call c_ConfigManager_set_default_parameter_for_config(obj%cxxmem, c_text(config), c_text(option), c_text(val))
end subroutine

subroutine ConfigManager_add_config_spec(obj, spec)
  class(ConfigManager), intent(in) :: obj
  character(len=*), intent(in) :: spec
  call c_ConfigManager_add_config_spec(obj%cxxmem, c_text(spec))
end subroutine

subroutine ConfigManager_add_option_spec(obj, spec)
  class(ConfigManager), intent(in) :: obj
  character(len=*), intent(in) :: spec
  call c_ConfigManager_add_option_spec(obj%cxxmem, c_text(spec))
end subroutine

subroutine ConfigManager_add(obj, config)
  class(ConfigManager), intent(in) :: obj
  character(len=*), intent(in) :: config
  call c_ConfigManager_add(obj%cxxmem, c_text(config))
end subroutine

subroutine ConfigManager_start(obj)
  class(ConfigManager), intent(in) :: obj
  call c_ConfigManager_start(obj%cxxmem)
end subroutine

subroutine ConfigManager_stop(obj)
  class(ConfigManager), intent(in) :: obj
  call c_ConfigManager_stop(obj%cxxmem)
end subroutine

subroutine ConfigManager_flush(obj)
  class(ConfigManager), intent(in) :: obj
  call c_ConfigManager_flush(obj%cxxmem)
end subroutine

function ConfigManager_error(obj) result(has_failed)
  class(ConfigManager), intent(in) :: obj
  logical :: has_failed
  has_failed = c_ConfigManager_error(obj%cxxmem)
end function

function ConfigManager_error_msg(obj) result(message)
  class(ConfigManager), intent(in) :: obj
  character(len=:), allocatable :: message
  type(cali_SHROUD_array) :: held
  integer :: status
  call c_ConfigManager_error_msg_bufferify(obj%cxxmem, held)
  allocate(character(len=held%elem_len) :: message, stat=status)
  if (status == 0) call cali_SHROUD_copy_string_and_free(held, message, held%elem_len)
end function

function BufferedRegionProfile_new() result(obj)
  type(BufferedRegionProfile) :: obj
  type(c_ptr) :: address
  address = c_BufferedRegionProfile_new(obj%cxxmem)
end function

subroutine BufferedRegionProfile_delete(obj)
  class(BufferedRegionProfile), intent(inout) :: obj
  call c_BufferedRegionProfile_delete(obj%cxxmem)
end subroutine

subroutine BufferedRegionProfile_start(obj)
  class(BufferedRegionProfile), intent(in) :: obj
  call c_BufferedRegionProfile_start(obj%cxxmem)
end subroutine

subroutine BufferedRegionProfile_stop(obj)
  class(BufferedRegionProfile), intent(in) :: obj
  call c_BufferedRegionProfile_stop(obj%cxxmem)
end subroutine

subroutine BufferedRegionProfile_clear(obj)
  class(BufferedRegionProfile), intent(in) :: obj
  call c_BufferedRegionProfile_clear(obj%cxxmem)
end subroutine

subroutine BufferedRegionProfile_fetch_exclusive_region_times(obj)
  class(BufferedRegionProfile), intent(in) :: obj
  call c_BufferedRegionProfile_fetch_exclusive_region_times(obj%cxxmem)
end subroutine

subroutine BufferedRegionProfile_fetch_inclusive_region_times(obj)
  class(BufferedRegionProfile), intent(in) :: obj
  call c_BufferedRegionProfile_fetch_inclusive_region_times(obj%cxxmem)
end subroutine

function BufferedRegionProfile_total_profiling_time(obj) result(seconds)
  class(BufferedRegionProfile), intent(in) :: obj
  real(c_double) :: seconds
  seconds = c_BufferedRegionProfile_total_profiling_time(obj%cxxmem)
end function

function BufferedRegionProfile_total_region_time(obj) result(seconds)
  class(BufferedRegionProfile), intent(in) :: obj
  real(c_double) :: seconds
  seconds = c_BufferedRegionProfile_total_region_time(obj%cxxmem)
end function

function BufferedRegionProfile_region_time(obj, region) result(seconds)
  class(BufferedRegionProfile), intent(in) :: obj
  character(len=*), intent(in) :: region
  real(c_double) :: seconds
  seconds = c_BufferedRegionProfile_region_time(obj%cxxmem, c_text(region))
end function
