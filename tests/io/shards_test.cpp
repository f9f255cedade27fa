#if !defined(_WIN32)
#include <sys/resource.h>
#endif

#include <cstdint>
#include <filesystem>
#include <map>
#include <random>
#include <sampan/io/checkpoint.hpp>
#include <sampan/io/weights/weights.hpp>
#include <string>
#include <vector>

#include "support/catch.hpp"
#include "support/files.hpp"
#include "support/forked_child.hpp"
#include "support/system.hpp"

namespace sampan::test {
namespace {

using ShardValues = Tensor<Shape<2>>;

struct ShardedNet {
  Parameter<Shape<2>> a{ShardValues::zeros()};
  Parameter<Shape<2>> b{ShardValues::zeros()};
  SAMPAN_MEMBERS(a, b)
};

/// Two shards, which hold `a` and `b`.
struct ShardFolder : ScratchFolder {
  ShardFolder() {
    shard("one", {{"a", 1}});
    shard("two", {{"b", 2}});
  }

  /// Each tensor is a value and its negative.
  void shard(const std::string& name, const std::map<std::string, float>& tensors) const {
    io::SafetensorsWriter writer;
    for (const auto& [tensor, value] : tensors) writer.add(tensor, ShardValues{value, -value});
    writer.set_metadata("format", "pt");
    writer.save(*this / name);
  }

  std::filesystem::path index(const std::string& entries) const {
    return write("model.safetensors.index.json", "{\n\"weight_map\": {\n" + entries + "}}");
  }
};

std::string shard_refusal(const std::filesystem::path& path) {
  ShardedNet net;
  try {
    io::load_weights(path, net);
  } catch (const IoError& error) {
    CHECK(net.a.to_vector() == std::vector<float>{0, 0});
    return error.what();
  }
  return "accepted";
}

}  // namespace

TEST_CASE("shards load by their index, their folder, or the name of the whole") {
  const ShardFolder folder;
  // Hugging Face's cache has links in place of the files.
  const ScratchFolder blobs;
  rename(folder / "two", blobs / "blob");
  if (!make_link(blobs / "blob", folder / "two")) rename(blobs / "blob", folder / "two");
  const auto index =
      folder.write("model.safetensors.index.json",
                   "\xEF\xBB\xBF{\"metadata\": {\"total_size\": 1.6e1, \"epoch\": \"3\", \"x\": {\"y\": [null]}},\r\n"
                   "\"weight_map\": {\"b\": \"./two\", \"a\": \"one\"}}");
  for (const std::filesystem::path& path : {index, folder.path(), folder / "model.safetensors"}) {
    ShardedNet net;
    CHECK(io::load_weights(path, net).complete());
    CHECK(net.a.to_vector() == std::vector<float>{1, -1});
    CHECK(net.b.to_vector() == std::vector<float>{2, -2});
    CHECK(io::SafetensorsReader(path).metadata() == io::Metadata{{"epoch", "3"}, {"format", "pt"}});
  }
}

TEST_CASE("tensors that are dealt to shards at random all come back") {
  std::mt19937 random(18);
  for (int round = 0; round < 8; ++round) {
    const ShardFolder folder;
    std::map<std::string, float> all;
    std::map<std::string, std::map<std::string, float>> shards;
    std::string entries;
    for (int n = 0; n < 12; ++n) {
      const std::string name = detail::text("t", random() % 1000, ".", n);
      const std::string file = detail::text(random() % 2 == 0 ? "" : "part \u00e9/", random() % 2);
      // An index may leave out some of a shard's tensors.
      if (!shards.contains(file) || random() % 4 != 0)
        entries += detail::text(n == 0 ? "\"" : ",\"", name, "\":\"", file, "\"");
      all[name] = shards[file][name] = static_cast<float>(random() % 1000);
    }
    for (const auto& [file, tensors] : shards) folder.shard(file, tensors);
    const io::SafetensorsReader reader(folder.index(entries));
    REQUIRE(reader.tensors().size() == all.size());
    for (const auto& [name, value] : all)
      REQUIRE(reader.read<Shape<2>>(name).to_vector() == std::vector{value, -value});
  }
}

TEST_CASE("a shard's name cannot leave the folder") {
  const ShardFolder folder;
  const std::string around = "../" + folder.path().filename().string() + "/one";
  for (const std::string& name : std::vector<std::string>{around, (folder / "one").generic_string(), "x/../" + around,
                                                          "..\\\\one", "one\\u0000", "", ".."}) {
    CAPTURE(name);
    CHECK_THAT(shard_refusal(folder.index(R"("b": "two", "a": ")" + name + '"')),
               ContainsSubstring("must be a file within the index's folder"));
  }
}

TEST_CASE("an index or a shard that is wrong is named, and nothing is loaded") {
  const ShardFolder folder;
  folder.shard("both", {{"a", 5}, {"b", 6}});
  folder.write("pointer", "version https://git-lfs.github.com/spec/v1\n");
  std::string damaged = read_file(folder / "two");
  damaged.back() ^= 1;
  folder.write("damaged", damaged);
  io::save_checkpoint(folder / "checkpoint", ShardedNet{});
  for (const auto& [entries, expected] : std::map<std::string, std::string>{
           {R"("a": "one", "b": "three")", "its shard 'three' is missing"},
           {R"("a": "one", "b": "one")", "lists 'b' in 'one', which has no such tensor"},
           {R"("a": "one", "b": "both")", "'a' is in both 'one' and 'both'"},
           {R"("a": "one", "a": "both")", "has 'a' twice"},
           {R"("a": "one", "b": "pointer")", "pointer: not a safetensors file: it is a Git LFS pointer"},
           {R"("a": "one", "b": "damaged")", "damaged: the file is damaged: the tensor 'b'"},
           {R"("a": "model.safetensors.index.json")", "not a safetensors file"},
           {R"("model/a": "checkpoint")", "a checkpoint cannot be in shards"},
           {R"("a": ["one"])", "the shard of 'a' must be a file's name, but is a list"},
           {R"("a": "one" "b")", "line 3: the index is damaged"},
           {"", "no 'weight_map' that lists a tensor"}}) {
    CHECK_THAT(shard_refusal(folder.index(entries)), ContainsSubstring(expected));
  }
  CHECK_THAT(shard_refusal(folder.write("page.json", "<html>")), ContainsSubstring("a web page"));
  folder.shard("model-00001-of-00002.safetensors", {{"a", 1}});
  CHECK_THAT(shard_refusal(folder / "model-00001-of-00002.safetensors"), ContainsSubstring("one of several shards"));
}

TEST_CASE("a folder with weights under another name says which") {
  const ShardFolder folder;
  CHECK_THAT(shard_refusal(folder.path()), ContainsSubstring("a folder with no model.safetensors"));
  folder.shard("unet-1.safetensors", {{"a", 1}});
  CHECK_THAT(shard_refusal(folder.path()), ContainsSubstring("such as 'unet-1.safetensors'"));
  folder.write("unet.safetensors.index.json", "{}");
  CHECK_THAT(shard_refusal(folder.path()), ContainsSubstring("such as 'unet.safetensors.index.json'"));
}

TEST_CASE("categories come through shards and a map, or are refused or reported") {
  struct Named {
    io::Categories names;
    ShardedNet net;
    SAMPAN_MEMBERS(names, net)
  };
  struct Outer {
    Named inner;
    SAMPAN_MEMBERS(inner)
  };
  struct TwoSets {
    Named inner;
    io::Categories more;
    SAMPAN_MEMBERS(inner, more)
  };
  using Columns = io::Categories::Columns;
  const io::Categories trees(Columns{{"y", {"ash", "elm"}}}), swapped(Columns{{"y", {"elm", "ash"}}});
  const ShardFolder folder;
  io::save_weights(folder / "named", Named{trees, {}});
  const auto index = folder.index(R"("net.a": "named", "net.b": "named")");
  const auto map = io::WeightMap{}.rename("*", "inner.*");

  Outer outer;
  CHECK(io::load_weights(index, outer, {.map = map}).complete());
  CHECK(outer.inner.names == trees);
  outer.inner.names = swapped;
  CHECK_THROWS_WITH(io::load_weights(index, outer, {.map = map}), ContainsSubstring("'ash' in the file, but 'elm'"));
  CHECK(io::load_weights(index, outer, {.partial = true, .map = map}).unexpected == std::vector<std::string>{"names"});
  CHECK(io::load_weights(index, outer.inner, {.partial = true}).to_string() ==
        "  'names' is one set of names in the file, but another in the model\n");
  CHECK(outer.inner.names == swapped);
  TwoSets two;
  CHECK_THROWS_WITH(io::load_weights(index, two, {.map = map}), ContainsSubstring("it has the categories 'names'"));
}

TEST_CASE("an index past its limits is refused, with little memory") {
  const auto is_refused_for = [](const std::filesystem::path& path, const char* limit) {
#if defined(_WIN32)
    skip_part("the memory is not measured");
    return shard_refusal(path).find(limit) != std::string::npos;
#else
    return holds_in_child([&] {
      rusage before{}, after{};
      ::getrusage(RUSAGE_SELF, &before);
      const bool is_refused = shard_refusal(path).find(limit) != std::string::npos;
      ::getrusage(RUSAGE_SELF, &after);
      constexpr long most_kibibytes = 200'000;
      return is_refused && after.ru_maxrss - before.ru_maxrss < most_kibibytes;
    });
#endif
  };
  const ShardFolder folder;
  resize_file(folder.index(R"("a": "one")"), std::uintmax_t{1} << 30);
  CHECK(is_refused_for(folder.path(), "at most 100000000 bytes"));
  std::string keys = "{";
  for (std::size_t n = 0; n <= detail::safetensors::max_index_entries; ++n) keys += R"("":"",)";
  CHECK(is_refused_for(folder.write("keys.json", keys), "at most 1000000 entries"));
}

}  // namespace sampan::test
