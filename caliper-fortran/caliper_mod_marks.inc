! The procedures of caliper_mod that mark regions and set values.

subroutine cali_begin_region(name)
  character(len=*), intent(in) :: name
  call c_cali_impl_begin(plain_region, name, trimmed_length(name))
end subroutine

subroutine cali_end_region(name)
  character(len=*), intent(in) :: name
  call c_cali_impl_end(plain_region, name, trimmed_length(name))
end subroutine

subroutine cali_begin_phase(name)
  character(len=*), intent(in) :: name
  call c_cali_impl_begin(phase_region, name, trimmed_length(name))
end subroutine

subroutine cali_end_phase(name)
  character(len=*), intent(in) :: name
  call c_cali_impl_end(phase_region, name, trimmed_length(name))
end subroutine

subroutine cali_begin_comm_region(name)
  character(len=*), intent(in) :: name
  call c_cali_impl_begin(comm_region, name, trimmed_length(name))
end subroutine

subroutine cali_end_comm_region(name)
  character(len=*), intent(in) :: name
  call c_cali_impl_end(comm_region, name, trimmed_length(name))
end subroutine

subroutine cali_begin_function(name)
  character(len=*), intent(in) :: name
  call c_cali_impl_begin(function_region, name, trimmed_length(name))
end subroutine

subroutine cali_end_function(name)
  character(len=*), intent(in) :: name
  call c_cali_impl_end(function_region, name, trimmed_length(name))
end subroutine

subroutine cali_begin_loop(name)
  character(len=*), intent(in) :: name
  integer(cali_id_t) :: iteration
  iteration = c_cali_impl_begin_loop(c_text(name))
end subroutine

subroutine cali_end_loop(name)
  character(len=*), intent(in) :: name
  call c_cali_impl_end_loop(name, trimmed_length(name))
end subroutine

subroutine begin_iteration(name, number)
  character(len=*), intent(in) :: name
  integer(c_int), value :: number
  call cali_begin_int(cali_make_loop_iteration_attribute(name), number)
end subroutine

! As in C, the number of an iteration has 32 bits.
subroutine begin_long_iteration(name, number)
  character(len=*), intent(in) :: name
  integer(c_int64_t), value :: number
  call begin_iteration(name, int(number, c_int))
end subroutine

subroutine cali_end_iteration(name)
  character(len=*), intent(in) :: name
  call cali_end(cali_make_loop_iteration_attribute(name))
end subroutine

subroutine cali_config_preset(key, value)
  character(len=*), intent(in) :: key, value
  call c_cali_config_preset(c_text(key), c_text(value))
end subroutine

subroutine cali_config_set(key, value)
  character(len=*), intent(in) :: key, value
  call c_cali_config_set(c_text(key), c_text(value))
end subroutine

subroutine cali_begin_string(attr_id, val)
  integer(cali_id_t), value :: attr_id
  character(len=*), intent(in) :: val
  call c_cali_begin_string(attr_id, c_text(val))
end subroutine

subroutine cali_begin_int_byname(attr_name, val)
  character(len=*), intent(in) :: attr_name
  integer(c_int), value :: val
  call c_cali_begin_int_byname(c_text(attr_name), val)
end subroutine

subroutine cali_begin_string_byname(attr_name, val)
  character(len=*), intent(in) :: attr_name, val
  call c_cali_begin_string_byname(c_text(attr_name), c_text(val))
end subroutine

subroutine cali_end_byname(attr_name)
  character(len=*), intent(in) :: attr_name
  call c_cali_end_byname(c_text(attr_name))
end subroutine

subroutine cali_set_global_int_byname(name, val)
  character(len=*), intent(in) :: name
  integer(c_int), value :: val
  call c_cali_set_global_int_byname(c_text(name), val)
end subroutine

subroutine cali_set_global_double_byname(name, val)
  character(len=*), intent(in) :: name
  real(c_double), value :: val
  call c_cali_set_global_double_byname(c_text(name), val)
end subroutine

subroutine cali_set_global_string_byname(name, val)
  character(len=*), intent(in) :: name, val
  call c_cali_set_global_string_byname(c_text(name), c_text(val))
end subroutine

function cali_create_attribute(name, type, prop) result(attribute)
  character(len=*), intent(in) :: name
  integer(c_int), value :: type, prop
  integer(cali_id_t) :: attribute
  attribute = c_cali_create_attribute(c_text(name), type, prop)
end function

function cali_find_attribute(name) result(attribute)
  character(len=*), intent(in) :: name
  integer(cali_id_t) :: attribute
  attribute = c_cali_find_attribute(c_text(name))
end function

function cali_make_loop_iteration_attribute(name) result(attribute)
  character(len=*), intent(in) :: name
  integer(cali_id_t) :: attribute
  attribute = c_cali_impl_fortran_iteration(name, len(name, c_size_t))
end function
