#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <sampan/io/checkpoint.hpp>
#include <sampan/io/weights/weights.hpp>
#include <string>
#include <tuple>
#include <vector>

#include "support/catch.hpp"
#include "support/files.hpp"

namespace sampan::test {
namespace {

template <AnyShape S>
Parameter<S> drawn_parameter(const Dims& file_axes = {}) {
  return Parameter<S>(Tensor<S>::randn(), file_axes);
}

struct SmallModel {
  Parameter<Shape<2, 3, 4>> kernel = drawn_parameter<Shape<2, 3, 4>>({2, 0, 1});
  Parameter<Shape<3>> bias = drawn_parameter<Shape<3>>();
  Buffer<Shape<2>, bool> mask{Tensor<Shape<2>, bool>{true, false}};
  SAMPAN_MEMBERS(kernel, bias, mask)
};

struct Tally {
  void save_state(StateWriter& writer) const {
    writer.integer("count", count);
    writer.tensor("sums", sums);
  }
  void load_state(StateReader& reader) {
    reader.tensor("sums", sums);
    reader.on_commit([this, saved = reader.integer("count")] { count = saved; });
  }

  std::int64_t count = 0;
  Tensor<Shape<dyn>> sums = Tensor<Shape<dyn>>::randn({2});
};

/// Everything about some objects, and the random state.
template <class... Objects>
std::string checkpoint_bytes(const Objects&... objects) {
  const ScratchFolder folder;
  io::save_checkpoint(folder / "file", objects...);
  return read_file(folder / "file");
}

}  // namespace

TEST_CASE("checkpoint: modules, state, frozen flags and random numbers come back, in place") {
  const ScratchFolder folder;
  SmallModel model;
  model.bias.set_frozen(true);
  const Tally tally{.count = -7};
  set_random_state({.seed = ~0ULL, .step = 5, .call = 6});
  io::save_checkpoint(folder / "run/last", model, tally);

  manual_seed(1);
  SmallModel other;
  other.kernel.set_frozen(true);
  Tally other_tally;
  const float* const address = other.kernel.data();
  for (int load = 0; load < 2; ++load) {
    io::load_checkpoint(folder / "run/last", other_tally, other);
    CHECK(other.kernel.to_vector() == model.kernel.to_vector());
    CHECK(other.bias.to_vector() == model.bias.to_vector());
    CHECK(other.kernel.data() == address);
    CHECK((other.bias.frozen() && !other.kernel.frozen()));
    CHECK(other_tally.count == -7);
    CHECK(other_tally.sums.to_vector() == tally.sums.to_vector());
    CHECK(random_state() == RandomState{~0ULL, 5, 6});
  }
  const auto stored = io::SafetensorsReader(folder / "run/last").read<Shape<4, 2, 3>>("model/kernel");
  CHECK(stored.at(3, 0, 2) == model.kernel.at(0, 2, 3));
}

TEST_CASE("checkpoint: objects are numbered, named or skipped") {
  const ScratchFolder folder;
  const SmallModel generator;
  const SmallModel critic;
  io::save_checkpoint(folder / "gan", generator, critic, Tally{.count = 1}, Tally{.count = 2},
                      io::named("both", std::tie(generator.bias, critic.bias)));
  CHECK(io::SafetensorsReader(folder / "gan").metadata().at("sampan.objects") ==
        "model,model2,state,state2,both,random");

  SmallModel loaded;
  Tally second;
  const RandomState before = random_state();
  CHECK_THROWS_WITH(io::load_checkpoint(folder / "gan", loaded, second, io::named("third", second)),
                    ContainsSubstring("model2: only in the file") && ContainsSubstring("io::skip(\"state2\")") &&
                        ContainsSubstring("third: not in the file, which has 'model', "));
  io::load_checkpoint(folder / "gan", io::named("model2", loaded), io::skip("model"), io::skip("state"), second,
                      io::skip("both"), io::skip("random"), io::skip("absent"));
  CHECK(loaded.kernel.to_vector() == critic.kernel.to_vector());
  CHECK(second.count == 2);
  CHECK(random_state() == before);

  for (const char* name : {"", "a/b", "a,b", "sampan.x", "model", "random"}) {
    CAPTURE(name);
    CHECK_THROWS_AS(io::save_checkpoint(folder / "bad", loaded, io::named(name, second)), ValueError);
  }
  CHECK_THROWS_WITH(io::save_checkpoint(folder / "bad", io::named("note", std::string("\xff"))),
                    ContainsSubstring("UTF-8"));
  CHECK(folder.entries() == 1);
}

TEST_CASE("checkpoint: numbers and text keep every bit") {
  const ScratchFolder folder;
  std::vector<std::uint64_t> patterns{0, 1, 1ULL << 63, 0x7ffULL << 52, 0xfffULL << 52, 0x7ff8000000000123, ~0ULL};
  for (Index trial = 0; trial < 20; ++trial) {
    const auto block = detail::philox(3, trial, 0);
    patterns.push_back(std::uint64_t{block.words[0]} << 32 | block.words[1]);
  }
  const std::string note("real:\"a\"\n\0 舢板", 17);
  for (const std::uint64_t bits : patterns) {
    io::save_checkpoint(folder / "file", io::named("real", std::bit_cast<double>(bits)), io::named("whole", bits),
                        io::named("note", note));
    double real = 1;
    std::uint64_t whole = 2;
    std::string text;
    io::load_checkpoint(folder / "file", io::named("real", real), io::named("whole", whole), io::named("note", text));
    CHECK(std::tuple(std::bit_cast<std::uint64_t>(real), whole, text) == std::tuple(bits, bits, note));
  }
  io::save_checkpoint(folder / "file", io::named("step", 1LL << 40));
  int narrow = 0;
  CHECK_THROWS_WITH(io::load_checkpoint(folder / "file", io::named("step", narrow)), ContainsSubstring("does not fit"));
}

TEST_CASE("checkpoint: a module's own state is saved with it") {
  struct Labelled : Tally {
    Parameter<Shape<3>> bias = drawn_parameter<Shape<3>>();
    SAMPAN_MEMBERS(bias)
  };
  const ScratchFolder folder;
  std::vector<Labelled> saved(2);
  saved[0].count = 3;
  saved[1].count = 4;
  io::save_checkpoint(folder / "file", saved, saved[0]);
  std::vector<Labelled> loaded(2);
  Labelled alone;
  io::load_checkpoint(folder / "file", loaded, alone);
  CHECK(std::tuple(loaded[0].count, loaded[1].count, alone.count) == std::tuple(3, 4, 3));
  CHECK(io::load_weights(folder / "file", alone, {.model = "model2"}).loaded == std::vector<std::string>{"bias"});
}

TEST_CASE("checkpoint: one that does not fit lists every difference, and changes nothing") {
  struct Changed {
    Parameter<Shape<2, 3, 4>> kernel = drawn_parameter<Shape<2, 3, 4>>({2, 0, 1});
    Parameter<Shape<5>> bias = drawn_parameter<Shape<5>>();
    Parameter<Shape<1>> gain = drawn_parameter<Shape<1>>();
    SAMPAN_MEMBERS(kernel, bias, gain)
  };
  const ScratchFolder folder;
  io::save_checkpoint(folder / "file", SmallModel{}, Tally{.count = 1}, io::named("step", 0.5));
  Changed model;
  Tally tally;
  int step = 0;
  const std::string before = checkpoint_bytes(model, tally);
  CHECK_THROWS_WITH(io::load_checkpoint(folder / "file", tally, model, io::named("step", step)),
                    ContainsSubstring("file: the checkpoint does not fit") &&
                        ContainsSubstring("model: 'bias' is float [3] in the file, but float [5] here") &&
                        ContainsSubstring("model: missing from the file: 'gain'") &&
                        ContainsSubstring("model: only in the file: 'mask'") &&
                        ContainsSubstring("step: the file has no integer"));
  CHECK(checkpoint_bytes(model, tally) == before);
}

TEST_CASE("checkpoint: tensors that are tied must be equal in the file") {
  const ScratchFolder folder;
  SmallModel first;
  SmallModel second;
  io::save_checkpoint(folder / "apart", first, second);
  second.bias.tie_to(first.bias);
  io::save_checkpoint(folder / "tied", first, second);
  CHECK_THROWS_WITH(io::load_checkpoint(folder / "apart", first, second),
                    ContainsSubstring("'model/bias' and 'model2/bias' are tied"));
  CHECK_NOTHROW(io::load_checkpoint(folder / "tied", first, second));
}

TEST_CASE("checkpoint: a changed bit anywhere, or a cut anywhere, is refused and changes nothing") {
  const ScratchFolder folder;
  const std::string good = checkpoint_bytes(SmallModel{}, Tally{.count = 1});
  SmallModel model;
  Tally tally;
  const std::string before = checkpoint_bytes(model, tally);
  for (std::size_t position = 0; position < good.size(); ++position) {
    std::string bad = good;
    bad[position] ^= static_cast<char>(1U << (detail::philox(5, position, 0).words[0] % 8));
    CAPTURE(position);
    REQUIRE_THROWS_AS(io::load_checkpoint(folder.write("bad", bad), model, tally), IoError);
    if (position % 16 != 0) continue;
    REQUIRE_THROWS_AS(io::load_checkpoint(folder.write("bad", good.substr(0, position)), model, tally), IoError);
  }
  CHECK(checkpoint_bytes(model, tally) == before);
}

TEST_CASE("checkpoint: a newer version and plain weights are named as such") {
  const ScratchFolder folder;
  SmallModel model;
  std::string newer = checkpoint_bytes(model);
  const std::string key = R"("sampan.checkpoint":")";
  newer[newer.find(key) + key.size()] = '2';
  CHECK_THROWS_WITH(io::load_checkpoint(folder.write("newer", newer), model),
                    ContainsSubstring("format version 2") && ContainsSubstring("newer release"));
  io::save_weights(folder / "weights", model);
  CHECK_THROWS_WITH(io::load_checkpoint(folder / "weights", model), ContainsSubstring("use load_weights"));
}

TEST_CASE("checkpoint: load_weights takes one model from it, checked") {
  const ScratchFolder folder;
  SmallModel model;
  model.bias.set_frozen(true);
  std::string one = checkpoint_bytes(Tally{}, model);
  SmallModel loaded;
  CHECK(io::load_weights(bytes_of(one), loaded).complete());
  CHECK(loaded.kernel.to_vector() == model.kernel.to_vector());
  CHECK_FALSE(loaded.bias.frozen());
  one.back() = 1;
  CHECK_THROWS_WITH(io::load_weights(bytes_of(one), loaded),
                    ContainsSubstring("'model/mask' does not match its checksum"));

  const SmallModel critic;
  const std::string two = checkpoint_bytes(model, io::named("critic", critic));
  CHECK_THROWS_WITH(io::load_weights(bytes_of(two), loaded), ContainsSubstring("'model', 'critic'; choose one"));
  io::load_weights(bytes_of(two), loaded, {.model = "critic"});
  CHECK(loaded.kernel.to_vector() == critic.kernel.to_vector());
  CHECK_THROWS_WITH(io::load_weights(bytes_of(checkpoint_bytes(Tally{})), loaded), ContainsSubstring("no model"));
}

TEST_CASE("checkpoint: large tensors pass through a small buffer, in any layout") {
  using Large = Parameter<Shape<1501, 3, 701>>;
  const ScratchFolder folder;
  const Dims axes = GENERATE(Dims{0, 1, 2}, Dims{2, 0, 1});
  Tensor<Shape<1501, 3, 701>> values = Tensor<Shape<1501, 3, 701>>::zeros();
  float* const elements = values.mutable_data();
  for (Index i = 0; i < values.size(); ++i) elements[i] = static_cast<float>(i);
  const Large saved(values, axes);
  Large loaded(Tensor<Shape<1501, 3, 701>>::zeros(), axes);
  release_cached_memory();
  const std::size_t before = memory_usage().in_use;
  io::save_checkpoint(folder / "file", saved);
  io::load_checkpoint(folder / "file", loaded);
  CHECK(memory_usage().peak - before < 5 << 20);
  CHECK(std::equal(elements, elements + values.size(), loaded.data()));
}

}  // namespace sampan::test
