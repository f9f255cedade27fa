// The model that 05_train.cpp saves and 06_serve.cpp loads. docs/tutorial.md goes through all three files.
#pragma once

#include <sampan/io.hpp>
#include <sampan/sampan.hpp>

using namespace sampan;

struct Classifier {
  io::Categories categories;  // the classes' names
  nn::Standardizer<3> scale;
  nn::Linear<3, 16> hidden;
  nn::Linear<16, 4> out;
  SAMPAN_MEMBERS(categories, scale, hidden, out)

  auto operator()(const auto& x) const { return out(relu(hidden(scale(x)))); }
};
