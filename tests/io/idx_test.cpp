#include <zlib.h>

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <random>
#include <sampan/io/tables/idx.hpp>
#include <string>
#include <utility>
#include <vector>

#include "support/catch.hpp"
#include "support/files.hpp"

namespace sampan::test {
namespace {

std::string idx_file(char type, std::initializer_list<std::uint32_t> extents, const std::string& elements) {
  std::string out{0, 0, type, static_cast<char>(extents.size())};
  for (const std::uint32_t extent : extents) {
    for (const int shift : {24, 16, 8, 0}) out += static_cast<char>(extent >> shift);
  }
  return out + elements;
}

std::string gzipped(const std::string& content) {
  const ScratchFolder folder;
  gzFile file = gzopen((folder / "packed").string().c_str(), "wb");
  gzwrite(file, content.data(), static_cast<unsigned>(content.size()));
  gzclose(file);
  return read_file(folder / "packed");
}

}  // namespace

TEST_CASE("idx: plain and gzip are told apart by content") {
  const ScratchFolder folder;
  const std::string plain = idx_file(0x08, {2, 3}, "\x01\x02\x03\x04\x05\xff");
  for (const std::string& content : {plain, gzipped(plain), gzipped(plain.substr(0, 7)) + gzipped(plain.substr(7))}) {
    for (const char* name : {"data", "data.gz"}) {
      const auto tensor = io::read_idx<Shape<dyn, 3>>(folder.write(name, content));
      CHECK(tensor.dims() == Dims{2, 3});
      CHECK(tensor.to_vector() == std::vector<std::uint8_t>{1, 2, 3, 4, 5, 255});
    }
  }
  CHECK(io::read_idx<Shape<dyn, 3>>(folder.write("none", idx_file(0x08, {0, 3}, ""))).size() == 0);

  // Packs so well that its length is measured first.
  const auto sparse = folder.write("sparse", gzipped(idx_file(0x08, {200'001}, std::string(200'000, 'a') + 'b')));
  CHECK(io::read_idx<Shape<dyn>>(sparse).at(200'000) == 'b');
}

TEST_CASE("idx: every element type is read big-endian") {
  const ScratchFolder folder;
  const auto value = [&](char type, const std::string& bytes) {
    return io::read_idx<Shape<1>, double>(folder.write("data", idx_file(type, {1}, bytes))).item();
  };
  CHECK(value(0x08, "\xfe") == 254);
  CHECK(value(0x09, "\xfe") == -2);
  CHECK(value(0x0b, "\xfe\x01") == -511);
  CHECK(value(0x0c, "\x01\x02\x03\x04") == 0x01020304);
  CHECK(value(0x0d, {"\xbf\xc0\0\0", 4}) == -1.5);
  CHECK(value(0x0e, {"\x40\x04\0\0\0\0\0\0", 8}) == 2.5);
}

TEST_CASE("idx: each kind of damage is named, with the file, before anything large is allocated") {
  const std::string good = idx_file(0x08, {2, 2}, "abcd");
  std::string bad_checksum = gzipped(good);
  bad_checksum[bad_checksum.size() - 5] ^= 1;
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "it is empty"},
      {"<html>Not Found</html>", "web page"},
      {"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"},
      {gzipped(gzipped(good)), "once unpacked, it is compressed with gzip"},
      {idx_file(0x0a, {2, 2}, "abcd"), "not an IDX file"},
      {idx_file(0x08, {1, 1, 1, 1, 1, 1, 1, 1, 1}, "a"), "9 axes"},
      {idx_file(0x08, {4}, "abcd"), "it holds [4], but [dyn, dyn] is needed"},
      {good.substr(0, 9), "cut short in its header"},
      {good.substr(0, 15), "4 bytes, but only 3 follow"},
      {good + "e", "more follow"},
      {gzipped(good + "e"), "more follow"},
      {bad_checksum, "gzip data is damaged"},
      {idx_file(0x08, {0xffffffff, 0xffffffff}, ""), "too large"},
      {idx_file(0x08, {100'000, 100'000}, "a"), "10000000000 bytes, but only 1 follow"},
      {gzipped(idx_file(0x08, {100'000, 100'000}, "a")), "the limit is 1073741824"},
      {gzipped(idx_file(0x08, {30'000, 30'000}, "a")), "900000000 bytes, but only 1 follow"},
      {idx_file(0x0b, {1, 2}, {"\0\x01\x01\0", 4}), "element 1 is 256, which does not fit in uint8"},
      {idx_file(0x0d, {1, 1}, {"\x3f\xc0\0\0", 4}), "element 0 is 1.5"},
  };
  const ScratchFolder folder;
  release_cached_memory();
  const std::size_t peak = memory_usage().peak;
  for (const auto& [content, expected] : cases) {
    const auto path = folder.write("bad-idx", content);
    CHECK_THROWS_WITH((io::read_idx<Shape<dyn, dyn>>(path)),
                      StartsWith(path.string() + ": ") && ContainsSubstring(expected));
  }
  CHECK(memory_usage().peak < peak + 4096);
  CHECK_THROWS_WITH((io::read_idx<Shape<2, 2>>(folder.write("good", good), {.max_bytes = 3})),
                    ContainsSubstring("max_bytes"));
}

TEST_CASE("idx: cut files are refused, and mutated gzip is never misread") {
  const ScratchFolder folder;
  std::mt19937 random(2);
  // Past zlib's buffer, large reads bypass it.
  for (const std::uint32_t size : {60U, 300'000U}) {
    std::vector<std::uint8_t> values(size);
    for (std::uint8_t& value : values) value = random() % 64;
    const std::string plain = idx_file(0x08, {size}, {values.begin(), values.end()});
    const std::string packed = gzipped(plain);
    for (const std::string& content : {plain, packed}) {
      for (std::size_t cut = 1; cut <= content.size(); cut += cut < 100 ? 1 : cut) {
        CAPTURE(size, cut);
        REQUIRE_THROWS_AS(io::read_idx<Shape<dyn>>(folder.write("cut", content.substr(0, content.size() - cut))),
                          IoError);
      }
    }
    int refused = 0;
    for (int trial = 0; trial < 200; ++trial) {
      CAPTURE(size, trial);
      std::string mutated = packed;
      mutated[random() % mutated.size()] ^= static_cast<char>(1 + random() % 255);
      std::vector<std::uint8_t> found = values;
      try {
        found = io::read_idx<Shape<dyn>>(folder.write("mutated", mutated)).to_vector();
      } catch (const IoError&) {
        ++refused;
      }
      REQUIRE((found == values));
    }
    CHECK(refused > 150);
  }
}

}  // namespace sampan::test
