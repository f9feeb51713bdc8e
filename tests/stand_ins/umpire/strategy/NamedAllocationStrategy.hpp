#pragma once

namespace umpire::strategy
{
class NamedAllocationStrategy;
}
