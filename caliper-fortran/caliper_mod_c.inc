! The C functions that caliper_mod calls. The first eight need no conversion, so programs call them directly.
! Each has its own interface, because gfortran 12 passes a value by reference through a shared abstract one.

interface
  subroutine cali_init() bind(c)
  end subroutine

  subroutine cali_pause() bind(c)
  end subroutine

  subroutine cali_resume() bind(c)
  end subroutine

  function cali_current_context() bind(c)
    import
    integer(cali_context_t) :: cali_current_context
  end function

  subroutine cali_enter_context(context) bind(c)
    import
    integer(cali_context_t), value :: context
  end subroutine

  subroutine cali_leave_context() bind(c)
  end subroutine

  subroutine cali_mpi_init() bind(c)
  end subroutine

  subroutine cali_flush(flush_opts) bind(c)
    import
    integer(c_int), value :: flush_opts
  end subroutine

  subroutine cali_begin_int(attr_id, val) bind(c)
    import
    integer(cali_id_t), value :: attr_id
    integer(c_int), value :: val
  end subroutine

  subroutine cali_end(attr_id) bind(c)
    import
    integer(cali_id_t), value :: attr_id
  end subroutine

  pure integer(c_size_t) function c_cali_impl_trimmed_length(string, length) bind(c, name="cali_impl_trimmed_length")
    import
    character(kind=c_char), intent(in) :: string(*)
    integer(c_size_t), value :: length
  end function

  integer(cali_id_t) function c_cali_create_attribute(name, type, properties) bind(c, name="cali_create_attribute")
    import
    character(kind=c_char), intent(in) :: name(*)
    integer(c_int), value :: type, properties
  end function

  subroutine c_cali_begin_string(attribute, text) bind(c, name="cali_begin_string")
    import
    integer(cali_id_t), value :: attribute
    character(kind=c_char), intent(in) :: text(*)
  end subroutine

  subroutine c_cali_set_global_double_byname(name, number) bind(c, name="cali_set_global_double_byname")
    import
    character(kind=c_char), intent(in) :: name(*)
    real(c_double), value :: number
  end subroutine

  type(c_ptr) function c_Annotation_new_with_properties(name, properties, object) &
      bind(c, name="cali_Annotation_new_with_properties")
    import
    character(kind=c_char), intent(in) :: name(*)
    integer(c_int), value :: properties
    type(cali_SHROUD_capsule_data), intent(inout) :: object
  end function

  subroutine c_ConfigManager_set_default_parameter(object, option, text) &
      bind(c, name="cali_ConfigManager_set_default_parameter")
    import
    type(cali_SHROUD_capsule_data), intent(in) :: object
    character(kind=c_char), intent(in) :: option(*), text(*)
  end subroutine

  subroutine c_ConfigManager_set_default_parameter_for_config(object, recipe, option, text) &
      bind(c, name="cali_ConfigManager_set_default_parameter_for_config")
    import
    type(cali_SHROUD_capsule_data), intent(in) :: object
    character(kind=c_char), intent(in) :: recipe(*), option(*), text(*)
  end subroutine

  logical(c_bool) function c_ConfigManager_error(object) bind(c, name="cali_ConfigManager_error")
    import
    type(cali_SHROUD_capsule_data), intent(in) :: object
  end function

  subroutine c_ConfigManager_error_msg_bufferify(object, message) bind(c, name="cali_ConfigManager_error_msg_bufferify")
    import
    type(cali_SHROUD_capsule_data), intent(in) :: object
    type(cali_SHROUD_array), intent(inout) :: message
  end subroutine

  subroutine cali_SHROUD_copy_string_and_free(message, place, room) bind(c, name="cali_ShroudCopyStringAndFree")
    import
    type(cali_SHROUD_array), intent(inout) :: message
    character(kind=c_char), intent(inout) :: place(*)
    integer(c_size_t), value :: room
  end subroutine

  real(c_double) function c_BufferedRegionProfile_region_time(object, region) &
      bind(c, name="cali_BufferedRegionProfile_region_time")
    import
    type(cali_SHROUD_capsule_data), intent(in) :: object
    character(kind=c_char), intent(in) :: region(*)
  end function

  subroutine c_cali_begin_region(text) bind(c, name="cali_begin_region")
    import
    character(kind=c_char), intent(in) :: text(*)
  end subroutine

  subroutine c_cali_end_region(text) bind(c, name="cali_end_region")
    import
    character(kind=c_char), intent(in) :: text(*)
  end subroutine

  subroutine c_cali_begin_phase(text) bind(c, name="cali_begin_phase")
    import
    character(kind=c_char), intent(in) :: text(*)
  end subroutine

  subroutine c_cali_end_phase(text) bind(c, name="cali_end_phase")
    import
    character(kind=c_char), intent(in) :: text(*)
  end subroutine

  subroutine c_cali_end_byname(text) bind(c, name="cali_end_byname")
    import
    character(kind=c_char), intent(in) :: text(*)
  end subroutine

  subroutine c_cali_config_preset(name, text) bind(c, name="cali_config_preset")
    import
    character(kind=c_char), intent(in) :: name(*), text(*)
  end subroutine

  subroutine c_cali_config_set(name, text) bind(c, name="cali_config_set")
    import
    character(kind=c_char), intent(in) :: name(*), text(*)
  end subroutine

  subroutine c_cali_begin_string_byname(name, text) bind(c, name="cali_begin_string_byname")
    import
    character(kind=c_char), intent(in) :: name(*), text(*)
  end subroutine

  subroutine c_cali_set_global_string_byname(name, text) bind(c, name="cali_set_global_string_byname")
    import
    character(kind=c_char), intent(in) :: name(*), text(*)
  end subroutine

  subroutine c_cali_begin_int_byname(name, number) bind(c, name="cali_begin_int_byname")
    import
    character(kind=c_char), intent(in) :: name(*)
    integer(c_int), value :: number
  end subroutine

  subroutine c_cali_set_global_int_byname(name, number) bind(c, name="cali_set_global_int_byname")
    import
    character(kind=c_char), intent(in) :: name(*)
    integer(c_int), value :: number
  end subroutine

  integer(cali_id_t) function c_cali_find_attribute(name) bind(c, name="cali_find_attribute")
    import
    character(kind=c_char), intent(in) :: name(*)
  end function

  integer(cali_id_t) function c_cali_make_loop_iteration_attribute(name) &
      bind(c, name="cali_make_loop_iteration_attribute")
    import
    character(kind=c_char), intent(in) :: name(*)
  end function

  integer(cali_id_t) function c_cali_impl_fortran_iteration(name, length) bind(c, name="cali_impl_fortran_iteration")
    import
    character(kind=c_char), intent(in) :: name(*)
    integer(c_size_t), value :: length
  end function

  integer(cali_id_t) function c_cali_impl_begin_loop(name) bind(c, name="cali_impl_begin_loop")
    import
    character(kind=c_char), intent(in) :: name(*)
  end function

  subroutine c_cali_impl_begin(region_kind, name, length) bind(c, name="cali_impl_begin")
    import
    integer(c_int), value :: region_kind
    character(kind=c_char), intent(in) :: name(*)
    integer(c_size_t), value :: length
  end subroutine

  subroutine c_cali_impl_end(region_kind, name, length) bind(c, name="cali_impl_end")
    import
    integer(c_int), value :: region_kind
    character(kind=c_char), intent(in) :: name(*)
    integer(c_size_t), value :: length
  end subroutine

  subroutine c_cali_impl_end_loop(name, length) bind(c, name="cali_impl_end_loop")
    import
    character(kind=c_char), intent(in) :: name(*)
    integer(c_size_t), value :: length
  end subroutine

  type(c_ptr) function c_ConfigManager_new(object) bind(c, name="cali_ConfigManager_new")
    import
    type(cali_SHROUD_capsule_data), intent(inout) :: object
  end function

  type(c_ptr) function c_BufferedRegionProfile_new(object) bind(c, name="cali_BufferedRegionProfile_new")
    import
    type(cali_SHROUD_capsule_data), intent(inout) :: object
  end function

  type(c_ptr) function c_ScopeAnnotation_begin(name, object) bind(c, name="cali_ScopeAnnotation_begin")
    import
    character(kind=c_char), intent(in) :: name(*)
    type(cali_SHROUD_capsule_data), intent(inout) :: object
  end function

  type(c_ptr) function c_Annotation_new(name, object) bind(c, name="cali_Annotation_new")
    import
    character(kind=c_char), intent(in) :: name(*)
    type(cali_SHROUD_capsule_data), intent(inout) :: object
  end function

  subroutine c_ScopeAnnotation_end(object) bind(c, name="cali_ScopeAnnotation_end")
    import
    type(cali_SHROUD_capsule_data), intent(inout) :: object
  end subroutine

  subroutine c_Annotation_delete(object) bind(c, name="cali_Annotation_delete")
    import
    type(cali_SHROUD_capsule_data), intent(inout) :: object
  end subroutine

  subroutine c_ConfigManager_delete(object) bind(c, name="cali_ConfigManager_delete")
    import
    type(cali_SHROUD_capsule_data), intent(inout) :: object
  end subroutine

  subroutine c_BufferedRegionProfile_delete(object) bind(c, name="cali_BufferedRegionProfile_delete")
    import
    type(cali_SHROUD_capsule_data), intent(inout) :: object
  end subroutine

  subroutine c_Annotation_end(object) bind(c, name="cali_Annotation_end")
    import
    type(cali_SHROUD_capsule_data), intent(in) :: object
  end subroutine

  subroutine c_ConfigManager_start(object) bind(c, name="cali_ConfigManager_start")
    import
    type(cali_SHROUD_capsule_data), intent(in) :: object
  end subroutine

  subroutine c_ConfigManager_stop(object) bind(c, name="cali_ConfigManager_stop")
    import
    type(cali_SHROUD_capsule_data), intent(in) :: object
  end subroutine

  subroutine c_ConfigManager_flush(object) bind(c, name="cali_ConfigManager_flush")
    import
    type(cali_SHROUD_capsule_data), intent(in) :: object
  end subroutine

  subroutine c_BufferedRegionProfile_start(object) bind(c, name="cali_BufferedRegionProfile_start")
    import
    type(cali_SHROUD_capsule_data), intent(in) :: object
  end subroutine

  subroutine c_BufferedRegionProfile_stop(object) bind(c, name="cali_BufferedRegionProfile_stop")
    import
    type(cali_SHROUD_capsule_data), intent(in) :: object
  end subroutine

  subroutine c_BufferedRegionProfile_clear(object) bind(c, name="cali_BufferedRegionProfile_clear")
    import
    type(cali_SHROUD_capsule_data), intent(in) :: object
  end subroutine

  subroutine c_BufferedRegionProfile_fetch_exclusive_region_times(object) &
      bind(c, name="cali_BufferedRegionProfile_fetch_exclusive_region_times")
    import
    type(cali_SHROUD_capsule_data), intent(in) :: object
  end subroutine

  subroutine c_BufferedRegionProfile_fetch_inclusive_region_times(object) &
      bind(c, name="cali_BufferedRegionProfile_fetch_inclusive_region_times")
    import
    type(cali_SHROUD_capsule_data), intent(in) :: object
  end subroutine

  subroutine c_Annotation_begin_string(object, text) bind(c, name="cali_Annotation_begin_string")
    import
    type(cali_SHROUD_capsule_data), intent(in) :: object
    character(kind=c_char), intent(in) :: text(*)
  end subroutine

  subroutine c_Annotation_set_string(object, text) bind(c, name="cali_Annotation_set_string")
    import
    type(cali_SHROUD_capsule_data), intent(in) :: object
    character(kind=c_char), intent(in) :: text(*)
  end subroutine

  subroutine c_ConfigManager_add(object, text) bind(c, name="cali_ConfigManager_add")
    import
    type(cali_SHROUD_capsule_data), intent(in) :: object
    character(kind=c_char), intent(in) :: text(*)
  end subroutine

  subroutine c_ConfigManager_add_config_spec(object, text) bind(c, name="cali_ConfigManager_add_config_spec")
    import
    type(cali_SHROUD_capsule_data), intent(in) :: object
    character(kind=c_char), intent(in) :: text(*)
  end subroutine

  subroutine c_ConfigManager_add_option_spec(object, text) bind(c, name="cali_ConfigManager_add_option_spec")
    import
    type(cali_SHROUD_capsule_data), intent(in) :: object
    character(kind=c_char), intent(in) :: text(*)
  end subroutine

  subroutine c_Annotation_begin_int(object, number) bind(c, name="cali_Annotation_begin_int")
    import
    type(cali_SHROUD_capsule_data), intent(in) :: object
    integer(c_int), value :: number
  end subroutine

  subroutine c_Annotation_set_int(object, number) bind(c, name="cali_Annotation_set_int")
    import
    type(cali_SHROUD_capsule_data), intent(in) :: object
    integer(c_int), value :: number
  end subroutine

  pure real(c_double) function c_BufferedRegionProfile_total_profiling_time(object) &
      bind(c, name="cali_BufferedRegionProfile_total_profiling_time")
    import
    type(cali_SHROUD_capsule_data), intent(in) :: object
  end function

  pure real(c_double) function c_BufferedRegionProfile_total_region_time(object) &
      bind(c, name="cali_BufferedRegionProfile_total_region_time")
    import
    type(cali_SHROUD_capsule_data), intent(in) :: object
  end function
end interface
