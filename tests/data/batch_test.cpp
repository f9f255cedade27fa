#include <cstdint>
#include <sampan/data/batch.hpp>
#include <vector>

#include "support/catch.hpp"

using namespace sampan;

namespace {

auto four_samples_one_filler() {
  return data::Batch{data::Selection{{7, 3, 5, 7}, 1}, Tensor<Shape<dyn, 2>>{0, 1, 2, 3, 4, 5, 0, 1},
                     Tensor<Shape<dyn>, std::int64_t>{10, 11, 12, 10}};
}

}  // namespace

TEST_CASE("A batch unpacks by value and by reference") {
  const auto batch = four_samples_one_filler().with_fillers();
  const auto& [x, y] = batch;
  auto [same_x, same_y] = batch;
  CHECK(x.dims() == Dims{4, 2});
  CHECK(same_x.data() == x.data());
  CHECK(same_y.to_vector() == y.to_vector());
  CHECK(batch.size() == 4);
  CHECK(batch.fillers() == 1);
}

TEST_CASE("A slice keeps its samples' fields, indices, positions and fillers together") {
  const auto batch = four_samples_one_filler().with_fillers();
  const auto part = batch.slice(1, 4).slice(1, 3);
  CHECK(part.get<0>().to_vector() == std::vector<float>{4, 5, 0, 1});
  CHECK(part.get<0>().data() == batch.get<0>().data() + 4);
  CHECK(part.get<1>().to_vector() == std::vector<std::int64_t>{12, 10});
  CHECK(std::vector(part.indices().begin(), part.indices().end()) == std::vector<Index>{5, 7});
  CHECK(part.position(1) == 3);
  CHECK(part.fillers() == 1);
  CHECK(batch.slice(0, 3).fillers() == 0);
  CHECK(batch.slice(4, 4).get<0>().dims() == Dims{0, 2});
}

TEST_CASE("A batch refuses what does not fit it") {
  const auto batch = four_samples_one_filler().with_fillers();
  CHECK_THROWS_AS(batch.slice(3, 2), ValueError);
  CHECK_THROWS_AS(batch.slice(-1, 2), ValueError);
  CHECK_THROWS_AS(batch.slice(3, 5), ValueError);
  CHECK_THROWS_AS(batch.position(4), ValueError);
  CHECK_THROWS_AS(data::Batch(data::Selection{{0, 1, 2, 3}, 5}, batch.get<0>()), ValueError);
  CHECK_THROWS_WITH(data::Batch(data::Selection{{0, 1}}, batch.get<0>()),
                    ContainsSubstring("field 0 needs a row for each of 2 samples, but is [4, 2]"));
}
