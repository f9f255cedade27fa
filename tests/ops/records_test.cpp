#include <sampan/ops/activations.hpp>
#include <sampan/ops/conv.hpp>
#include <sampan/ops/reduce.hpp>
#include <sampan/ops/reshape.hpp>
#include <sampan/ops/top_k.hpp>
#include <string>
#include <vector>

#include "support/operation_check.hpp"

using namespace sampan;
using namespace sampan::test;

namespace {

/// Writes down each operation, knowing none of their types.
struct RecordLister : detail::Observer {
  void finished(const detail::Record& record, const detail::Array& /*result*/,
                std::span<const detail::Value* const> inputs) override {
    std::string& line = lines.emplace_back(detail::text(record.name, "/", inputs.size()));
    for (const auto& [name, value] : record.attributes()) {
      using Kind = detail::AttributeValue::Kind;
      line += detail::text(" ", name, "=");
      if (value.kind == Kind::integer) line += detail::text(value.integer);
      if (value.kind == Kind::real) line += detail::text(value.real);
      for (const Index item : value.integers) line += detail::text(item, ";");
    }
  }

  std::vector<std::string> lines;
};

}  // namespace

TEST_CASE("an observer reads each operation's name, inputs and attributes, with or without a gradient") {
  const auto x = Matrix<>::ones({2, 3});
  const auto images = Images<>::ones({1, 1, 1, 1});
  RecordLister lister;
  argmax<0>(transpose(leaky_relu(x, 0.25)));
  static_cast<void>(mean<1>(x, keep_axes) < 2);
  conv2d(images, images, {}, {.stride = {2, 3}});
  const std::string convolution =
      "conv2d/3 options.stride.rows=2 options.stride.columns=3 options.padding.rows=0 options.padding.columns=0 "
      "options.dilation.rows=1 options.dilation.columns=1 options.groups=1 clamp.low=-inf clamp.high=inf";
  CHECK(lister.lines == std::vector<std::string>{"leaky_relu/1 slope=0.25", "permute/1 order=1;0;",
                                                 "argmax/1 axis=0 largest=1", "sum/1 axes=2 keeps_axes=1 averages=1",
                                                 "less/2", convolution});
}
