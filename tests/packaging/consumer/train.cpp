#include "train.hpp"

#include "fit.hpp"

float train() { return fit(); }
