#include <cstddef>
#include <cstdint>
#include <numeric>
#include <sampan/io/weights/safetensors.hpp>
#include <string>
#include <utility>
#include <vector>

#include "support/catch.hpp"
#include "support/device.hpp"
#include "support/files.hpp"
#include "support/system.hpp"

namespace sampan::test {
namespace {

std::string length_field(std::uint64_t length) { return {reinterpret_cast<const char*>(&length), sizeof length}; }

std::string safetensors_file(const std::string& header, const std::string& data = {}) {
  return length_field(header.size()) + header + data;
}

std::string header_entry(const std::string& name, const std::string& dtype, const std::string& shape,
                         const std::string& offsets) {
  return '"' + name + R"(":{"dtype":")" + dtype + R"(","shape":)" + shape + R"(,"data_offsets":)" + offsets + "}";
}

std::string one_tensor_file(const std::string& dtype, const std::string& shape, const std::string& offsets,
                            const std::string& data = {}) {
  return safetensors_file("{" + header_entry("a", dtype, shape, offsets) + "}", data);
}

template <Element T>
void check_safetensors_round_trip() {
  const std::vector<float> values{1, 0, 0, 1, 1, 0};
  io::SafetensorsWriter writer;
  writer.add("a", Tensor<Shape<3>, std::uint8_t>{1, 2, 3});
  writer.add("b", Tensor<Shape<2, 3>, T, Device>(values));
  const auto bytes = writer.to_bytes();
  const io::SafetensorsReader reader(bytes);
  CHECK(reader.find("b")->dtype == dtype_of<T>);
  CHECK((bytes.size() - 3 - 6 * sizeof(T) + reader.find("b")->offset) % sizeof(T) == 0);
  const std::vector<T> found = reader.read<Shape<dyn, 3>, T, Device>("b").to_vector();
  CHECK(std::vector<float>(found.begin(), found.end()) == values);
}

}  // namespace

TEST_CASE("safetensors: every element type survives, aligned") {
  check_safetensors_round_trip<float>();
  check_safetensors_round_trip<double>();
  check_safetensors_round_trip<bfloat16>();
  check_safetensors_round_trip<float16>();
  check_safetensors_round_trip<std::uint8_t>();
  check_safetensors_round_trip<std::int8_t>();
  check_safetensors_round_trip<std::int16_t>();
  check_safetensors_round_trip<std::int32_t>();
  check_safetensors_round_trip<std::int64_t>();
  check_safetensors_round_trip<bool>();
}

TEST_CASE("safetensors: scalars, empty tensors, odd names and metadata survive a file") {
  const ScratchFolder folder;
  const std::string odd = std::string("{\"ü\":\n\\") + '\0' + '{';
  io::SafetensorsWriter writer;
  writer.add(odd, Tensor<Shape<>>::full(2.5));
  writer.add("", Tensor<Shape<0, 4>>::zeros());
  writer.set_metadata(odd, odd);
  writer.set_metadata("step", "7");
  writer.save(folder / "file");
  CHECK(read_file(folder / "file") == text_of(writer.to_bytes()));

  const io::SafetensorsReader reader(folder / "file");
  CHECK(reader.tensors().size() == 2);
  CHECK(reader.metadata() == io::Metadata{{odd, odd}, {"step", "7"}});
  CHECK(reader.read<Shape<>>(odd).item() == 2.5F);
  CHECK(reader.read<Shape<dyn, dyn>>("").dims() == Dims{0, 4});
  CHECK(reader.find("absent") == nullptr);
}

TEST_CASE("safetensors: dense tensors are written in place, and views in bounded pieces") {
  constexpr Index rows = 1500;
  constexpr Index columns = 1001;
  std::vector<std::int32_t> values(rows * columns);
  std::iota(values.begin(), values.end(), 0);
  const auto dense = Tensor<Shape<rows, columns>, std::int32_t>::borrow(values.data());
  io::SafetensorsWriter writer;
  writer.add("dense", dense);
  writer.add("view", detail::make_tensor<Shape<columns, rows>, std::int32_t, Cpu>(
                         {detail::value_of(dense).array.permuted({1, 0})}));

  std::vector<std::span<const std::byte>> pieces;
  writer.write([&](std::span<const std::byte> piece) { pieces.push_back(piece); });
  REQUIRE(pieces.size() == 4);
  CHECK(static_cast<const void*>(pieces[1].data()) == values.data());

  const auto bytes = writer.to_bytes();
  const auto view = io::SafetensorsReader(bytes).read<Shape<columns, rows>, std::int32_t>("view").to_vector();
  Index wrong = 0;
  for (Index i = 0; i < rows * columns; ++i) wrong += view[i] != i % rows * columns + i / rows ? 1 : 0;
  CHECK(wrong == 0);
}

TEST_CASE("safetensors: the writer refuses names that no reader would take") {
  io::SafetensorsWriter writer;
  const auto one = Tensor<Shape<>>::ones();
  writer.add("a", one);
  CHECK_THROWS_WITH(writer.add("a", one), ContainsSubstring("two tensors named 'a'"));
  CHECK_THROWS_WITH(writer.add("__metadata__", one), ContainsSubstring("reserves"));
  CHECK_THROWS_WITH(writer.add("caf\xe9", one), ContainsSubstring("UTF-8, but got 'caf\\xe9'"));
  for (const char* bad : {"\xc0\x80", "\xe0\x80\x80", "\xed\xa0\x80", "\xf4\x90\x80\x80", "\xe2\x82"}) {
    CHECK_THROWS_AS(writer.set_metadata("key", bad), ValueError);
  }
}

TEST_CASE("safetensors: what other writers produce is read") {
  // Null metadata, reordered keys, padding, a type that no tensor holds, and a float at an odd address.
  const std::string file =
      safetensors_file(R"( {"__metadata__":null, "x":{"data_offsets":[1,5],"shape":[1],"dtype":"F32"},)" +
                           header_entry("q", "F8_E4M3", "[1]", "[0,1]") + "}  ",
                       std::string("q\0\0\xc0\x3f", 5));
  const io::SafetensorsReader reader(bytes_of(file));
  CHECK(reader.read<Shape<1>>("x").item() == 1.5F);
  CHECK_FALSE(reader.find("q")->dtype);
  CHECK_THROWS_WITH(reader.read<Shape<1>>("q"), ContainsSubstring("'q' is F8_E4M3 [1]"));

  // These lengths start like a pickle and like gzip.
  for (const std::size_t length : {0x0280, 0x8b1f}) {
    CHECK(io::SafetensorsReader(bytes_of(safetensors_file("{}" + std::string(length - 2, ' ')))).tensors().empty());
  }
}

TEST_CASE("safetensors: reading converts within a kind, if the values fit") {
  io::SafetensorsWriter writer;
  writer.add("real", Tensor<Shape<2>, double>{0.5, 1e6});
  writer.add("whole", Tensor<Shape<2>, std::int64_t>{7, -300});
  const auto bytes = writer.to_bytes();
  const io::SafetensorsReader reader(bytes);
  CHECK(reader.read<Shape<2>>("real").to_vector() == std::vector<float>{0.5F, 1e6F});
  CHECK(reader.read<Shape<2>, std::int16_t>("whole").to_vector() == std::vector<std::int16_t>{7, -300});
  CHECK_THROWS_WITH((reader.read<Shape<2>, float16>("real")), ContainsSubstring("element 1 is 1e+06"));
  CHECK_THROWS_WITH((reader.read<Shape<2>, std::int8_t>("whole")), ContainsSubstring("element 1 is -300"));
  CHECK_THROWS_WITH(reader.read<Shape<2>>("whole"), ContainsSubstring("is int64 [2], but was asked for as float [2]"));
  CHECK_THROWS_WITH((reader.read<Shape<dyn, 2>>("real")), ContainsSubstring("[dyn, 2]"));
  CHECK_THROWS_WITH(reader.read<Shape<2>>("absent"), ContainsSubstring("no tensor named 'absent'"));

  const std::string flags = one_tensor_file("BOOL", "[2]", "[0,2]", "\x01\x02");
  CHECK_THROWS_WITH((io::SafetensorsReader(bytes_of(flags)).read<Shape<2>, bool>("a")),
                    ContainsSubstring("element 1 is 2"));
}

TEST_CASE("safetensors: each kind of damage is named, with the file") {
  const std::string a = header_entry("a", "U8", "[2]", "[0,2]");
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "it is empty"},
      {"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"},
      {"PK\x03\x04" + std::string(30, '\0'), "torch.save"},
      {"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20", "pickle"},
      {"<!DOCTYPE html><html>", "web page"},
      {length_field(std::uint64_t{1} << 40) + "{}", "the limit is 100000000"},
      {length_field(99'000'000) + "{}", "cut short"},
      {length_field(0) + "{}", "not JSON"},
      {safetensors_file("{} x"), "not JSON"},
      {safetensors_file(std::string("{}\0x", 4)), "byte 3 is zero"},
      {safetensors_file(" []"), "must be an object"},
      {safetensors_file("{\"caf\xe9\":{}}"), "UTF-8"},
      {safetensors_file(R"({"a":{"shape":)" + std::string(1'000'000, '[')), "'shape' must be a list of whole numbers"},
      {safetensors_file("{" + a + "," + a + "}", "xx"), "'a' twice"},
      {safetensors_file(R"({"__metadata__":{},"__metadata__":{}})"), "'__metadata__' twice"},
      {safetensors_file(R"({"__metadata__":{"k":"1","k":"2"}})"), "'k' appears twice"},
      {safetensors_file(R"({"__metadata__":{"k":1}})"), "'k' must be a string"},
      {safetensors_file(R"({"a":{"dtype":"U8","dtype":"I8"}})"), "'dtype' appears twice"},
      {safetensors_file(R"({"a":{"dtype":"U8","shape":[]}})"), "'data_offsets' is missing"},
      {safetensors_file(R"({"\u001b[2J":{"strides":[]}})"), "'\\x1b[2J' is damaged: found the key 'strides'"},
      {safetensors_file("{" + a + "," + header_entry("b", "U8", "[2]", "[1,3]") + "}", "xxx"), "'a' and 'b' overlap"},
      {one_tensor_file("U8", "[2]", "[1,3]", "xxx"), "gap of 1 bytes"},
      {one_tensor_file("U8", "[2]", "[0,2]", "xxx"), "1 stray bytes"},
      {one_tensor_file("U8", "[8000000000]", "[0,8000000000]", "x"), "need 8000000000 bytes, but only 1"},
      {one_tensor_file("F32", "[2]", "[0,4]", "xxxx"), "takes 8 bytes"},
      {one_tensor_file("F4", "[1]", "[0,0]"), "whole number of bytes"},
      {one_tensor_file("F31", "[]", "[0,4]", "xxxx"), "'F31' is unknown"},
      {one_tensor_file("U8", "[4294967296,4294967296]", "[0,0]"), "too large"},
      {one_tensor_file("U8", "[0,18446744073709551615]", "[0,0]"), "too large"},
      {one_tensor_file("U8", "[-1]", "[0,0]"), "but has -1"},
      {one_tensor_file("U8", "[1.5]", "[0,0]"), "but has 1.5"},
      {one_tensor_file("U8", "[1,1,1,1,1,1,1,1,1]", "[0,1]", "x"), "more than 8 axes"},
      {one_tensor_file("U8", "[1]", "[18446744073709551615,0]", "x"), "a start and then an end"},
      {one_tensor_file("U8", "[1]", "[0,1,2]", "x"), "two whole numbers"},
  };
  const ScratchFolder folder;
  for (const auto& [content, expected] : cases) {
    const auto path = folder.write("bad.safetensors", content);
    CHECK_THROWS_WITH(io::SafetensorsReader(path), StartsWith(path.string() + ": ") && ContainsSubstring(expected));
  }
  if (make_pipe(folder / "pipe"))
    CHECK_THROWS_WITH(io::SafetensorsReader(folder / "pipe"), ContainsSubstring("a pipe"));
  CHECK_THROWS_WITH(io::SafetensorsReader(folder.path()), ContainsSubstring("a folder"));
  CHECK_THROWS_WITH(io::SafetensorsReader(folder / "absent"), ContainsSubstring("absent: cannot open"));
}

}  // namespace sampan::test
