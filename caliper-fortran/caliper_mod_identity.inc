! What every type of caliper_mod has: the address of its object in the library, and comparisons of that.

function ScopeAnnotation_get_instance(obj) result(address)
  class(ScopeAnnotation), intent(in) :: obj
  type(c_ptr) :: address
  address = obj%cxxmem%addr
end function

subroutine ScopeAnnotation_set_instance(obj, cxxmem)
  class(ScopeAnnotation), intent(inout) :: obj
  type(c_ptr), intent(in) :: cxxmem
  integer(c_int), parameter :: holds_a_region = 2
  obj%cxxmem = cali_SHROUD_capsule_data(cxxmem, holds_a_region)
end subroutine

function ScopeAnnotation_associated(obj) result(exists)
  class(ScopeAnnotation), intent(in) :: obj
  logical :: exists
  exists = c_associated(obj%cxxmem%addr)
end function

function ScopeAnnotation_eq(a, b) result(is_same)
  type(ScopeAnnotation), intent(in) :: a, b
  logical :: is_same
  is_same = c_associated(a%cxxmem%addr, b%cxxmem%addr)
end function

function ScopeAnnotation_ne(a, b) result(differs)
  type(ScopeAnnotation), intent(in) :: a, b
  logical :: differs
  differs = .not. (a == b)
end function

function Annotation_get_instance(obj) result(address)
  class(Annotation), intent(in) :: obj
  type(c_ptr) :: address
  address = obj%cxxmem%addr
end function

subroutine Annotation_set_instance(obj, cxxmem)
  class(Annotation), intent(inout) :: obj
  type(c_ptr), intent(in) :: cxxmem
  obj%cxxmem = cali_SHROUD_capsule_data(cxxmem, 0)
end subroutine

function Annotation_associated(obj) result(exists)
  class(Annotation), intent(in) :: obj
  logical :: exists
  exists = c_associated(obj%cxxmem%addr)
end function

function Annotation_eq(a, b) result(is_same)
  type(Annotation), intent(in) :: a, b
  logical :: is_same
  is_same = c_associated(a%cxxmem%addr, b%cxxmem%addr)
end function

function Annotation_ne(a, b) result(differs)
  type(Annotation), intent(in) :: a, b
  logical :: differs
  differs = .not. (a == b)
end function

function ConfigManager_get_instance(obj) result(address)
  class(ConfigManager), intent(in) :: obj
  type(c_ptr) :: address
  address = obj%cxxmem%addr
end function

subroutine ConfigManager_set_instance(obj, cxxmem)
  class(ConfigManager), intent(inout) :: obj
  type(c_ptr), intent(in) :: cxxmem
  obj%cxxmem = cali_SHROUD_capsule_data(cxxmem, 0)
end subroutine

function ConfigManager_associated(obj) result(exists)
  class(ConfigManager), intent(in) :: obj
  logical :: exists
  exists = c_associated(obj%cxxmem%addr)
end function

function ConfigManager_eq(a, b) result(is_same)
  type(ConfigManager), intent(in) :: a, b
  logical :: is_same
  is_same = c_associated(a%cxxmem%addr, b%cxxmem%addr)
end function

function ConfigManager_ne(a, b) result(differs)
  type(ConfigManager), intent(in) :: a, b
  logical :: differs
  differs = .not. (a == b)
end function

function BufferedRegionProfile_get_instance(obj) result(address)
  class(BufferedRegionProfile), intent(in) :: obj
  type(c_ptr) :: address
  address = obj%cxxmem%addr
end function

subroutine BufferedRegionProfile_set_instance(obj, cxxmem)
  class(BufferedRegionProfile), intent(inout) :: obj
  type(c_ptr), intent(in) :: cxxmem
  obj%cxxmem = cali_SHROUD_capsule_data(cxxmem, 0)
end subroutine

function BufferedRegionProfile_associated(obj) result(exists)
  class(BufferedRegionProfile), intent(in) :: obj
  logical :: exists
  exists = c_associated(obj%cxxmem%addr)
end function

function BufferedRegionProfile_eq(a, b) result(is_same)
  type(BufferedRegionProfile), intent(in) :: a, b
  logical :: is_same
  is_same = c_associated(a%cxxmem%addr, b%cxxmem%addr)
end function

function BufferedRegionProfile_ne(a, b) result(differs)
  type(BufferedRegionProfile), intent(in) :: a, b
  logical :: differs
  differs = .not. (a == b)
end function
