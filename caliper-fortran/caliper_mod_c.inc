! The C functions that caliper_mod calls. The first five need no conversion, so programs call them directly.

interface
  subroutine cali_init() bind(c)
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

  pure integer(c_size_t) function c_cali_impl_trimmed_length(string, length) &
      bind(c, name="cali_impl_trimmed_length")
    import
    character(kind=c_char), intent(in) :: string(*)
    integer(c_size_t), value :: length
  end function

  integer(cali_id_t) function c_cali_create_attribute(name, type, properties) &
      bind(c, name="cali_create_attribute")
    import
    character(kind=c_char), intent(in) :: name(*)
    integer(c_int), value :: type, properties
  end function

  subroutine c_cali_begin_string(attribute, text) &
      bind(c, name="cali_begin_string")
    import
    integer(cali_id_t), value :: attribute
    character(kind=c_char), intent(in) :: text(*)
  end subroutine

  subroutine c_cali_set_global_double_byname(name, number) &
      bind(c, name="cali_set_global_double_byname")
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

  logical(c_bool) function c_ConfigManager_error(object) &
      bind(c, name="cali_ConfigManager_error")
    import
    type(cali_SHROUD_capsule_data), intent(in) :: object
  end function

  subroutine c_ConfigManager_error_msg_bufferify(object, message) &
      bind(c, name="cali_ConfigManager_error_msg_bufferify")
    import
    type(cali_SHROUD_capsule_data), intent(in) :: object
    type(cali_SHROUD_array), intent(inout) :: message
  end subroutine

  subroutine cali_SHROUD_copy_string_and_free(message, place, room) &
      bind(c, name="cali_ShroudCopyStringAndFree")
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
end interface

abstract interface
  subroutine cali_of_text(text) bind(c)
    import
    character(kind=c_char), intent(in) :: text(*)
  end subroutine

  subroutine cali_of_two_texts(name, text) bind(c)
    import
    character(kind=c_char), intent(in) :: name(*), text(*)
  end subroutine

  subroutine cali_of_text_and_integer(name, number) bind(c)
    import
    character(kind=c_char), intent(in) :: name(*)
    integer(c_int), value :: number
  end subroutine

  integer(cali_id_t) function cali_id_of_text(name) bind(c)
    import
    character(kind=c_char), intent(in) :: name(*)
  end function

  subroutine cali_of_mark(region_kind, name, length) bind(c)
    import
    integer(c_int), value :: region_kind
    character(kind=c_char), intent(in) :: name(*)
    integer(c_size_t), value :: length
  end subroutine

  type(c_ptr) function cali_new_object(object) bind(c)
    import
    type(cali_SHROUD_capsule_data), intent(inout) :: object
  end function

  type(c_ptr) function cali_new_named_object(name, object) bind(c)
    import
    character(kind=c_char), intent(in) :: name(*)
    type(cali_SHROUD_capsule_data), intent(inout) :: object
  end function

  subroutine cali_of_last_use(object) bind(c)
    import
    type(cali_SHROUD_capsule_data), intent(inout) :: object
  end subroutine

  subroutine cali_of_object(object) bind(c)
    import
    type(cali_SHROUD_capsule_data), intent(in) :: object
  end subroutine

  subroutine cali_of_object_and_text(object, text) bind(c)
    import
    type(cali_SHROUD_capsule_data), intent(in) :: object
    character(kind=c_char), intent(in) :: text(*)
  end subroutine

  subroutine cali_of_object_and_integer(object, number) bind(c)
    import
    type(cali_SHROUD_capsule_data), intent(in) :: object
    integer(c_int), value :: number
  end subroutine

  pure real(c_double) function cali_seconds_of_object(object) bind(c)
    import
    type(cali_SHROUD_capsule_data), intent(in) :: object
  end function
end interface

procedure(cali_of_text), bind(c, name="cali_end_byname") :: c_cali_end_byname
procedure(cali_of_two_texts), bind(c, name="cali_config_preset") :: c_cali_config_preset
procedure(cali_of_two_texts), bind(c, name="cali_config_set") :: c_cali_config_set
procedure(cali_of_two_texts), bind(c, name="cali_begin_string_byname") :: c_cali_begin_string_byname
procedure(cali_of_two_texts), bind(c, name="cali_set_global_string_byname") :: c_cali_set_global_string_byname
procedure(cali_of_text_and_integer), bind(c, name="cali_begin_int_byname") :: c_cali_begin_int_byname
procedure(cali_of_text_and_integer), bind(c, name="cali_set_global_int_byname") :: c_cali_set_global_int_byname
procedure(cali_id_of_text), bind(c, name="cali_find_attribute") :: c_cali_find_attribute
procedure(cali_id_of_text), bind(c, name="cali_make_loop_iteration_attribute") :: c_cali_make_loop_iteration_attribute
procedure(cali_id_of_text), bind(c, name="cali_impl_begin_loop") :: c_cali_impl_begin_loop
procedure(cali_of_mark), bind(c, name="cali_impl_begin") :: c_cali_impl_begin
procedure(cali_of_mark), bind(c, name="cali_impl_end") :: c_cali_impl_end
procedure(cali_new_object), bind(c, name="cali_ConfigManager_new") :: c_ConfigManager_new
procedure(cali_new_object), bind(c, name="cali_BufferedRegionProfile_new") :: c_BufferedRegionProfile_new
procedure(cali_new_named_object), bind(c, name="cali_ScopeAnnotation_begin") :: c_ScopeAnnotation_begin
procedure(cali_new_named_object), bind(c, name="cali_Annotation_new") :: c_Annotation_new
procedure(cali_of_last_use), bind(c, name="cali_ScopeAnnotation_end") :: c_ScopeAnnotation_end
procedure(cali_of_last_use), bind(c, name="cali_Annotation_delete") :: c_Annotation_delete
procedure(cali_of_last_use), bind(c, name="cali_ConfigManager_delete") :: c_ConfigManager_delete
procedure(cali_of_last_use), bind(c, name="cali_BufferedRegionProfile_delete") :: c_BufferedRegionProfile_delete
procedure(cali_of_object), bind(c, name="cali_Annotation_end") :: c_Annotation_end
procedure(cali_of_object), bind(c, name="cali_ConfigManager_start") :: c_ConfigManager_start
procedure(cali_of_object), bind(c, name="cali_ConfigManager_stop") :: c_ConfigManager_stop
procedure(cali_of_object), bind(c, name="cali_ConfigManager_flush") :: c_ConfigManager_flush
procedure(cali_of_object), bind(c, name="cali_BufferedRegionProfile_start") :: c_BufferedRegionProfile_start
procedure(cali_of_object), bind(c, name="cali_BufferedRegionProfile_stop") :: c_BufferedRegionProfile_stop
procedure(cali_of_object), bind(c, name="cali_BufferedRegionProfile_clear") :: c_BufferedRegionProfile_clear
procedure(cali_of_object), bind(c, name="cali_BufferedRegionProfile_fetch_exclusive_region_times") :: &
  c_BufferedRegionProfile_fetch_exclusive_region_times
procedure(cali_of_object), bind(c, name="cali_BufferedRegionProfile_fetch_inclusive_region_times") :: &
  c_BufferedRegionProfile_fetch_inclusive_region_times
procedure(cali_of_object_and_text), bind(c, name="cali_Annotation_begin_string") :: c_Annotation_begin_string
procedure(cali_of_object_and_text), bind(c, name="cali_Annotation_set_string") :: c_Annotation_set_string
procedure(cali_of_object_and_text), bind(c, name="cali_ConfigManager_add") :: c_ConfigManager_add
procedure(cali_of_object_and_text), bind(c, name="cali_ConfigManager_add_config_spec") :: &
  c_ConfigManager_add_config_spec
procedure(cali_of_object_and_text), bind(c, name="cali_ConfigManager_add_option_spec") :: &
  c_ConfigManager_add_option_spec
procedure(cali_of_object_and_integer), bind(c, name="cali_Annotation_begin_int") :: c_Annotation_begin_int
procedure(cali_of_object_and_integer), bind(c, name="cali_Annotation_set_int") :: c_Annotation_set_int
procedure(cali_seconds_of_object), bind(c, name="cali_BufferedRegionProfile_total_profiling_time") :: &
  c_BufferedRegionProfile_total_profiling_time
procedure(cali_seconds_of_object), bind(c, name="cali_BufferedRegionProfile_total_region_time") :: &
  c_BufferedRegionProfile_total_region_time
