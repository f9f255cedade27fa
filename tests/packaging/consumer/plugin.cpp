#include "plugin.hpp"

#include "fit.hpp"

float plugin::train() { return fit(); }

int plugin::num_threads() { return static_cast<int>(sampan::num_threads()); }

void plugin::set_num_threads(int count) { sampan::set_num_threads(count); }
