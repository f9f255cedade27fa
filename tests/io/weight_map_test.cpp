#include <sampan/io/weights/weights.hpp>
#include <sampan/models/gpt2_weights.hpp>
#include <sampan/ops/convert.hpp>
#include <string>
#include <utility>
#include <vector>

#include "support/catch.hpp"

using namespace sampan;

namespace {

struct Mapped {
  Parameter<Shape<2, 3>> left{Tensor<Shape<2, 3>>::zeros()};
  Parameter<Shape<2, 3>> right{Tensor<Shape<2, 3>>::zeros()};
  Parameter<Shape<3>> bias{Tensor<Shape<3>>::zeros()};
  SAMPAN_MEMBERS(left, right, bias)
};

std::vector<std::byte> foreign_file() {
  io::SafetensorsWriter writer;
  writer.add("net.h.0.both", cast<float16>(Tensor<Shape<3, 4>>{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}));
  writer.add("net.h.0.b1", cast<bfloat16>(Tensor<Shape<1>>{0.5}));
  writer.add("net.h.0.b2", cast<bfloat16>(Tensor<Shape<2>>{-1, -2}));
  writer.add("net.h.0.mask", Tensor<Shape<1>, bool>{true});
  return writer.to_bytes();
}

std::string complaint_about(const io::WeightMap& map) {
  std::vector<Mapped> model(1);
  try {
    io::load_weights(foreign_file(), model, {.map = map});
  } catch (const IoError& error) {
    CHECK(model[0].left.to_vector() == std::vector<float>(6));
    return error.what();
  }
  return {};
}

}  // namespace

TEST_CASE("a WeightMap renames, transposes, splits and joins 16-bit tensors") {
  std::vector<Mapped> model(1);
  const auto map = io::WeightMap{}
                       .rename("net.h.*", "*")
                       .ignore("*.mask")
                       .transpose("*.both")
                       .split("*.both", 0, {"*.left", "*.right"})
                       .join({"*.b2", "*.b1"}, 0, "*.bias");
  const io::LoadReport report = io::load_weights(foreign_file(), model, {.map = map});
  CHECK(report.loaded == std::vector<std::string>{"0.left", "0.right", "0.bias"});
  CHECK(report.complete());
  CHECK(report.to_string() == "  ignored by the map: '0.mask'\n");
  CHECK(model[0].left.to_vector() == std::vector<float>{1, 5, 9, 2, 6, 10});
  CHECK(model[0].right.to_vector() == std::vector<float>{3, 7, 11, 4, 8, 12});
  CHECK(model[0].bias.to_vector() == std::vector<float>{-1, -2, 0.5});
}

TEST_CASE("GPT-2's table loads under either of its names, and a head that differs is refused") {
  struct Table {
    nn::Embedding<2, 1> tokens;
    SAMPAN_MEMBERS(tokens)
  };
  using Values = Tensor<Shape<2, 1>>;
  const auto load = [](const std::vector<std::pair<std::string, Values>>& tensors, bool partial = false) {
    io::SafetensorsWriter writer;
    writer.add("transformer.h.0.attn.c_attn.weight", Values{0, 0});
    for (const auto& [name, values] : tensors) writer.add(name, values);
    Table table;
    const auto map = models::gpt2_weight_map().ignore("blocks.*");
    const io::LoadReport report = io::load_weights(writer.to_bytes(), table, {.partial = partial, .map = map});
    CHECK(report.loaded == std::vector<std::string>{"tokens.weight"});
    return table.tokens.weight.to_vector();
  };
  const std::pair<std::string, Values> table{"transformer.wte.weight", Values{1, 2}},
      head{"lm_head.weight", Values{1, 2}};
  CHECK(load({table}) == std::vector<float>{1, 2});
  CHECK(load({head}) == std::vector<float>{1, 2});
  CHECK(load({table, head}) == std::vector<float>{1, 2});
  for (const bool partial : {false, true}) {
    CHECK_THROWS_WITH(load({table, {"lm_head.weight", Values{1, 3}}}, partial),
                      ContainsSubstring("'lm_head.weight' and 'transformer.wte.weight' differ in the file"));
  }
}

TEST_CASE("a WeightMap that does not fit the file changes nothing, and says why") {
  using Map = io::WeightMap;
  CHECK_THAT(complaint_about(Map{}.rename("net.h.*", "*")), ContainsSubstring("not in the model: '0.both'"));
  CHECK_THAT(complaint_about(Map{}.transpose("*.bth")), ContainsSubstring("no tensor matches '*.bth'"));
  CHECK_THAT(complaint_about(Map{}.transpose("*.b1")), ContainsSubstring("cannot put the axes of 'net.h.0.b1'"));
  CHECK_THAT(complaint_about(Map{}.split("*.both", 0, {"*.a", "*.b"})), ContainsSubstring("into 2 equal parts"));
  CHECK_THAT(complaint_about(Map{}.split("*.both", 2, {"*.a"})), ContainsSubstring("cannot split axis 2"));
  CHECK_THAT(complaint_about(Map{}.join({"*.b1", "*.b3"}, 0, "*.b")), ContainsSubstring("there is no 'net.h.0.b3'"));
  CHECK_THAT(complaint_about(Map{}.join({"*.b1", "*.both"}, 0, "*.b")), ContainsSubstring("cannot join"));
  CHECK_THAT(complaint_about(Map{}.rename("*.b1", "*.b2")), ContainsSubstring("gives two tensors the name"));
  CHECK_THROWS_WITH(Map{}.rename("a.*", "*.*"), ContainsSubstring("need equally many *"));
  CHECK_THROWS_WITH(Map{}.permute("a", {0, 0}), ContainsSubstring("must name each axis once"));
}
