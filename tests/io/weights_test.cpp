#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <random>
#include <sampan/io/weights/weights.hpp>
#include <string>
#include <vector>

#include "support/catch.hpp"
#include "support/device.hpp"
#include "support/files.hpp"

namespace sampan::test {
namespace {

template <AnyShape S, Floating T = float>
Parameter<S, T, Device> random_weight(const Dims& file_axes = {}) {
  return Parameter<S, T, Device>(Tensor<S, T, Device>::randn(), file_axes);
}

template <Floating T = float>
struct SavedModel {
  Parameter<Shape<2, 3, 4>, T, Device> kernel = random_weight<Shape<2, 3, 4>, T>({2, 0, 1});
  std::vector<Parameter<Shape<3>, T, Device>> biases{random_weight<Shape<3>, T>(), random_weight<Shape<3>, T>()};
  Buffer<Shape<>, std::int64_t, Device> num_batches_tracked{Tensor<Shape<>, std::int64_t, Device>::full(5)};
  SAMPAN_MEMBERS(kernel, biases, num_batches_tracked)
};

struct TiedModel {
  Parameter<Shape<2>, float, Device> embedding = random_weight<Shape<2>>();
  Parameter<Shape<2>, float, Device> head;
  SAMPAN_MEMBERS(embedding, head)

  TiedModel() { head.tie_to(embedding); }
};

/// Has every tensor of a SavedModel but the counter and "biases.1".
io::SafetensorsWriter incomplete_weights() {
  io::SafetensorsWriter writer;
  writer.add("kernel", Tensor<Shape<4, 2, 3>>::ones());
  writer.add("biases.0", Tensor<Shape<3>>{1, 2, 3});
  return writer;
}

/// A host memory that says it is not, so that arrays in it take the paths of a GPU's.
class RemoteMemory final : public detail::Memory {
 public:
  void* allocate(std::size_t bytes) override { return host_.allocate(bytes); }
  void release(void* block, std::size_t bytes) noexcept override { host_.release(block, bytes); }
  // Stored inverted, so that a direct read or write gives wrong values.
  void upload(void* block, const void* host, std::size_t bytes) override { download(block, host, bytes); }
  void download(void* host, const void* block, std::size_t bytes) override {
    for (std::size_t i = 0; i < bytes; ++i) static_cast<std::byte*>(host)[i] = ~static_cast<const std::byte*>(block)[i];
  }
  void copy(void* to, const void* from, std::size_t bytes) override { host_.copy(to, from, bytes); }
  void zero(void* block, std::size_t bytes) override { upload(block, std::vector<std::byte>(bytes).data(), bytes); }
  MemoryUsage usage() override { return host_.usage(); }
  void trim() override { host_.trim(); }
  bool is_host() const override { return false; }
  int ordinal() const override { return 0; }
  std::string name() const override { return "remote"; }

 private:
  detail::HostMemory host_;
};

}  // namespace

TEST_CASE("weights: a file has the members' names and their file layouts") {
  const ScratchFolder folder;
  const SavedModel model;
  io::save_weights(folder / "model.safetensors", model, {{"epoch", "3"}});
  const io::SafetensorsReader reader(folder / "model.safetensors");
  CHECK(reader.metadata() == io::Metadata{{"epoch", "3"}, {"format", "pt"}});
  CHECK(reader.tensors().size() == 4);
  CHECK(reader.read<Shape<3>>("biases.1").to_vector() == model.biases[1].to_vector());
  const auto kernel = reader.read<Shape<4, 2, 3>>("kernel");
  for (int i = 0; i < 24; ++i) CHECK(kernel.at(i % 4, i / 12, i / 4 % 3) == model.kernel.at(i / 12, i / 4 % 3, i % 4));

  SavedModel loaded;
  const float* const address = loaded.kernel.data();
  CHECK(io::load_weights((folder / "model.safetensors").string(), loaded).loaded.size() == 4);
  CHECK(loaded.kernel.to_vector() == model.kernel.to_vector());
  CHECK(loaded.kernel.data() == address);
}

TEST_CASE("weights: arrays outside host memory are saved and loaded") {
  RemoteMemory remote;
  const auto remote_state = [&](const SavedModel<>& model) {
    std::vector<detail::StateEntry> entries = detail::collect_state(model);
    for (detail::StateEntry& entry : entries) entry.array = entry.array.copied_to(remote);
    return entries;
  };
  const SavedModel model;
  const auto bytes = io::weights_to_bytes(model);
  CHECK(detail::weights_writer(remote_state(model), {}).to_bytes() == bytes);
  const auto other = remote_state({});
  detail::load_state(io::SafetensorsReader(bytes), other, {});
  CHECK(detail::weights_writer(other, {}).to_bytes() == bytes);
}

TEST_CASE("weights: floating types convert, and a missing batch counter is tolerated") {
  const SavedModel<float> narrow;
  SavedModel<double> wide;
  io::load_weights(io::weights_to_bytes(narrow), wide);
  CHECK(wide.kernel.at(1, 0, 2) == narrow.kernel.at(1, 0, 2));

  io::SafetensorsWriter writer = incomplete_weights();
  writer.add("biases.1", Tensor<Shape<3>, bfloat16>{0.5F, -2, 8});
  CHECK(io::load_weights(writer.to_bytes(), wide).complete());
  CHECK(wide.biases[1].to_vector() == std::vector<double>{0.5, -2, 8});
  CHECK(wide.num_batches_tracked.item() == 5);
}

TEST_CASE("weights: every mismatch is listed, and loading part is asked for") {
  io::SafetensorsWriter writer;
  writer.add("kernel", Tensor<Shape<2, 3, 4>>::ones());
  writer.add("biases.0", Tensor<Shape<3>>{1, 2, 3});
  writer.add("num_batches_tracked", Tensor<Shape<>>::ones());
  writer.add("head", Tensor<Shape<1>>::ones());
  const auto bytes = writer.to_bytes();
  SavedModel model;
  const SavedModel before = model;
  CHECK_THROWS_WITH(
      io::load_weights(bytes, model),
      ContainsSubstring("missing from the file: 'biases.1'") && ContainsSubstring("not in the model: 'head'") &&
          ContainsSubstring("'kernel' is float [2, 3, 4] in the file, but float [4, 2, 3] in the model") &&
          ContainsSubstring("'num_batches_tracked' is float [] in the file, but int64 []"));
  CHECK(io::weights_to_bytes(model) == io::weights_to_bytes(before));

  const io::LoadReport report = io::load_weights(bytes, model, {.partial = true});
  CHECK(report.loaded == std::vector<std::string>{"biases.0"});
  CHECK(report.missing == std::vector<std::string>{"biases.1"});
  CHECK(report.unexpected == std::vector<std::string>{"head"});
  CHECK(report.mismatched.size() == 2);
  CHECK(model.biases[0].to_vector() == std::vector<float>{1, 2, 3});
  CHECK(model.kernel.to_vector() == before.kernel.to_vector());

  CHECK_THROWS_WITH(io::load_weights(io::weights_to_bytes(TiedModel{}), model, {.partial = true}),
                    ContainsSubstring("No tensor matches"));
}

TEST_CASE("weights: a fault found among the elements leaves the model unchanged") {
  SavedModel model;
  const auto before = io::weights_to_bytes(model);
  io::SafetensorsWriter writer = incomplete_weights();
  writer.add("biases.1", Tensor<Shape<3>, double>{0, 0, 1e300});
  CHECK_THROWS_WITH(io::load_weights(writer.to_bytes(), model), ContainsSubstring("'biases.1', element 2 is 1e+300"));

  const ScratchFolder folder;
  io::save_weights(folder / "weights", SavedModel{});
  const io::SafetensorsReader reader(folder / "weights");
  resize_file(folder / "weights", before.size() - 1);
  CHECK_THROWS_WITH(io::load_weights(reader, model), ContainsSubstring("shrank"));
  CHECK(io::weights_to_bytes(model) == before);
}

TEST_CASE("weights: a tied tensor loads from either name, or from both if they agree") {
  TiedModel model;
  const auto both = io::weights_to_bytes(TiedModel{});
  CHECK(io::load_weights(both, model).loaded.size() == 2);
  CHECK(io::weights_to_bytes(model) == both);

  io::SafetensorsWriter writer;
  writer.add("head", Tensor<Shape<2>>{1, 2});
  CHECK(io::load_weights(writer.to_bytes(), model).complete());
  CHECK(model.embedding.to_vector() == std::vector<float>{1, 2});

  writer.add("embedding", Tensor<Shape<2>>{1, 3});
  CHECK_THROWS_WITH(io::load_weights(writer.to_bytes(), model), ContainsSubstring("'embedding' and 'head' are tied"));
  CHECK(model.embedding.to_vector() == std::vector<float>{1, 2});
}

TEST_CASE("weights: a file cut anywhere is refused") {
  const auto bytes = io::weights_to_bytes(SavedModel{});
  SavedModel model;
  const auto before = io::weights_to_bytes(model);
  for (std::size_t length = 0; length < bytes.size(); ++length) {
    CAPTURE(length);
    REQUIRE_THROWS_AS(io::load_weights(std::vector(bytes.begin(), bytes.begin() + length), model), IoError);
  }
  CHECK(io::weights_to_bytes(model) == before);
}

TEST_CASE("weights: a mutated header is refused, or still means the same") {
  const SavedModel source;
  const auto bytes = io::weights_to_bytes(source);
  const std::size_t header_end = bytes.size() - 30 * sizeof(float) - sizeof(std::int64_t);
  const std::string likely = "0123456789[]{}\",:-. eFIU";
  std::mt19937 random(1);
  int refused = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    CAPTURE(trial);
    auto mutated = bytes;
    for (int edit = 0; edit <= trial % 3; ++edit) {
      mutated[random() % header_end] =
          static_cast<std::byte>(trial % 2 == 0 ? random() : likely[random() % likely.size()]);
    }
    SavedModel model;
    auto expected = bytes;
    const auto before = io::weights_to_bytes(model);
    try {
      io::load_weights(mutated, model);
    } catch (const IoError& error) {
      REQUIRE(detail::is_utf8(error.what()));
      expected = before;
      ++refused;
    }
    REQUIRE(io::weights_to_bytes(model) == expected);
  }
  CHECK(refused > 2000);
}

}  // namespace sampan::test
