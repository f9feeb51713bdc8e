#pragma once

namespace umpire::strategy
{
class QuickPool;
}
