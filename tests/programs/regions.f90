! regions CONFIG: uses each type of caliper_mod, and prints what it saw.
program regions
  use caliper_mod
  implicit none
  type(ConfigManager) :: manager, same
  type(ScopeAnnotation) :: whole_run
  type(Annotation) :: stage
  type(BufferedRegionProfile) :: profile
  character(len=200) :: config
  character(len=40) :: padded
  integer(cali_id_t) :: cells
  integer :: step

  call get_command_argument(1, config)
  manager = ConfigManager_new()
  call manager%add(config)
  if (manager%error()) then
    print '(a)', '<' // manager%error_msg() // '>'
    stop 2
  end if
  call same%set_instance(manager%get_instance())
  call same%start
  profile = BufferedRegionProfile()
  call profile%start

  whole_run = ScopeAnnotation_begin('main')
  call cali_set_global_double_byname('tolerance ', 0.25d0)
  padded = 'two words'
  call cali_begin_region(padded)
  call cali_end_region('two words')

  stage = Annotation('stage')
  call stage%begin('first')
  call stage%set(padded)
  cells = cali_create_attribute('cells', cali_type_int, cali_attr_asvalue)
  call cali_begin_int(cali_find_attribute('cells'), 12)
  call cali_begin_loop('steps')
  do step = 1, 3
    call cali_begin_iteration('steps', step)
    call cali_end_iteration('steps')
  end do
  call cali_end_loop('steps')
  call cali_end(cells)
  call stage%end
  call stage%delete
  call whole_run%end

  call profile%fetch_inclusive_region_times
  print '(5l2)', same == manager, stage%associated(), profile%region_time('steps') > 0, &
    profile%region_time('main') > profile%region_time('steps'), profile%total_profiling_time() >= profile%total_region_time()
  call profile%delete
  call manager%flush
  call ConfigManager_delete(manager)
end program
