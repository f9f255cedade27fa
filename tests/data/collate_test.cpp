#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <sampan/data/collate.hpp>
#include <sampan/data/loader.hpp>
#include <sampan/data/tensor_dataset.hpp>
#include <span>
#include <tuple>
#include <vector>

#include "support/catch.hpp"

using namespace sampan;

namespace {

template <class D>
auto as_one_batch(const D& dataset) {
  data::DataLoader loader{dataset, data::BatchSampler{data::InOrder{dataset.size()}, dataset.size()}};
  return *loader.begin();
}

/// Hides a data set's gather().
template <class D>
struct OneByOne {
  const D& inner;
  Index size() const { return inner.size(); }
  auto operator[](Index index) const { return inner[index]; }
};

}  // namespace

TEST_CASE("Each kind of field is stacked into a tensor of a type known at compile time") {
  using Grid = std::array<std::array<std::uint8_t, 2>, 2>;
  const std::vector<std::tuple<Tensor<Shape<2>>, Grid, double, int, std::size_t, bool>> samples{
      {{1, 2}, Grid{{{1, 2}, {3, 4}}}, 0.5, -1, 7, true}, {{3, 4}, Grid{{{5, 6}, {7, 8}}}, 1.5, 2, 8, false}};
  auto [tensor, grid, real, integer, count, flag] = as_one_batch(samples);
  STATIC_REQUIRE(std::same_as<decltype(tensor), Tensor<Shape<dyn, 2>>>);
  STATIC_REQUIRE(std::same_as<decltype(grid), Tensor<Shape<dyn, 2, 2>, std::uint8_t>>);
  CHECK(tensor.to_vector() == std::vector<float>{1, 2, 3, 4});
  CHECK(grid.to_vector() == std::vector<std::uint8_t>{1, 2, 3, 4, 5, 6, 7, 8});
  CHECK(real.to_vector() == std::vector<double>{0.5, 1.5});
  CHECK(integer.to_vector() == std::vector<std::int32_t>{-1, 2});
  CHECK(count.to_vector() == std::vector<std::int64_t>{7, 8});
  CHECK(flag.to_vector() == std::vector<bool>{true, false});
}

TEST_CASE("A sample that is not a tuple or a pair is one field") {
  auto [x] = as_one_batch(std::vector<std::array<float, 3>>{{1, 2, 3}, {4, 5, 6}});
  CHECK(x.dims() == Dims{2, 3});
  CHECK(x.at(1, 0) == 4);
}

TEST_CASE("Samples of unequal shape are named, and so is one that holds nothing") {
  using Text = Tensor<Shape<dyn>>;
  std::vector<std::pair<int, Text>> samples{{0, {1, 2}}, {1, {3, 4}}, {2, {5, 6, 7}}};
  CHECK_THROWS_WITH(as_one_batch(samples), ContainsSubstring("field 1 is [3] in sample 2 but [2] in sample 0"));
  samples[1].second = Text();
  CHECK_THROWS_WITH(as_one_batch(samples), ContainsSubstring("sample 1: this tensor holds nothing"));
}

TEST_CASE("A TensorDataset gives the rows of any view, gathered or one by one") {
  using Cube = Tensor<Shape<dyn, dyn, dyn>>;
  manual_seed(1);
  const detail::Array base = detail::value_of(Cube::rand({4, 3, 5})).array;
  for (const detail::Array& view :
       {base, base.permuted({1, 0, 2}), base.permuted({2, 1, 0}), base.sliced(2, 1, 2, 2), base.sliced(1, 1, 2),
        base.sliced(1, 0, 0), base.sliced(1, 2, 1).broadcast({4, 6, 5})}) {
    const auto cube = detail::tensor_like<Cube>({view});
    const auto labels = Tensor<Shape<dyn>>::rand({cube.extent<0>()});
    const data::TensorDataset dataset{cube, labels};
    for (const auto& batch : {as_one_batch(dataset), as_one_batch(OneByOne<decltype(dataset)>{dataset})}) {
      CHECK(batch.get<0>().dims() == cube.dims());
      CHECK(batch.get<0>().to_vector() == cube.to_vector());
      CHECK(batch.get<1>().to_vector() == labels.to_vector());
    }
  }
}

TEST_CASE("A TensorDataset follows the indices, and checks them and its tensors") {
  const Tensor<Shape<3, 2>> x{0, 1, 2, 3, 4, 5};
  const data::TensorDataset dataset{x};
  CHECK(std::get<0>(dataset.gather(std::vector<Index>{2, 0, 2})).to_vector() == std::vector<float>{4, 5, 0, 1, 4, 5});
  CHECK(std::get<0>(dataset[1]).data() == x.data() + 2);
  CHECK_THROWS_AS(dataset[3], ValueError);
  CHECK_THROWS_AS(dataset.gather(std::vector<Index>{0, -1}), ValueError);
  CHECK_THROWS_WITH(data::TensorDataset(x, Tensor<Shape<dyn>>{1, 2}), ContainsSubstring("[3, 2] and [2]"));
}

TEST_CASE("A data set can collate for itself, and must give a row for each sample") {
  struct Padding {
    Index missing_rows = 0;
    static int size() { return 3; }
    Tensor<Shape<dyn>> operator[](int index) const { return Tensor<Shape<dyn>>::ones({index}); }
    auto gather(std::span<const Index> indices) const {
      return Tensor<Shape<dyn, dyn>>::ones({static_cast<Index>(indices.size()) - missing_rows, indices.back()});
    }
  };
  CHECK(as_one_batch(Padding{}).get<0>().dims() == Dims{3, 2});
  CHECK_THROWS_AS(as_one_batch(Padding{1}), ShapeError);
}

TEST_CASE("collate makes a batch of structs, tuples and ragged fields without a loader") {
  struct Transition {
    Tensor<Shape<dyn>> state;
    std::pair<int, bool> action_and_end;
    std::vector<float> trail;
  };
  std::deque<Transition> replay{{{1, 2}, {7, false}, {0.5}}, {{3, 4}, {8, true}, {}}, {{5, 6}, {9, false}, {1, 2, 3}}};
  replay[0].state.set_requires_grad();

  const auto batch = data::collate(replay, {2, 0, 2, 1});
  const auto& [state, action, end, trail] = batch;
  CHECK(state.dims() == Dims{4, 2});
  CHECK(state.to_vector() == std::vector<float>{5, 6, 1, 2, 5, 6, 3, 4});
  CHECK_FALSE(state.requires_grad());
  CHECK(action.to_vector() == std::vector<std::int32_t>{9, 7, 9, 8});
  CHECK(end.to_vector() == std::vector<bool>{false, false, false, true});
  CHECK(trail.to_vectors() == std::vector<std::vector<float>>{{1, 2, 3}, {0.5}, {1, 2, 3}, {}});
  CHECK(batch.indices()[3] == 1);

  const auto whole = data::collate(std::vector<Transition>(replay.begin(), replay.end()));
  STATIC_REQUIRE(std::same_as<decltype(whole), const decltype(as_one_batch(replay))>);
  replay[1].state.fill(0);
  CHECK(whole.get<0>().to_vector() == std::vector<float>{1, 2, 3, 4, 5, 6});
}

TEST_CASE("collate names itself and the sample that it cannot take") {
  using Rows = Tensor<Shape<dyn, dyn>>;
  const std::vector<Rows> rows{Rows::zeros({1, 2}), Rows::zeros({1, 3})};
  CHECK_THROWS_WITH(data::collate(std::vector<Rows>{}), StartsWith("collate: got no samples"));
  CHECK_THROWS_WITH(data::collate(rows, {0, 2}), "collate: it has 2 samples, and none is 2");
  CHECK_THROWS_AS(data::collate(rows, {-1}), ValueError);
  CHECK_THROWS_WITH(data::collate(rows), StartsWith("collate: field 0 is [1, 3] in sample 1 but [1, 2] in sample 0"));
  const std::vector sequences{data::Sequence{rows[0]}, data::Sequence{rows[1]}};
  CHECK_THROWS_WITH(data::collate(sequences), StartsWith("collate: sample 1: its items are [3]"));
}

TEST_CASE("collate leaves a data set's random operations on the caller's stream") {
  struct Noise {
    Index size() const { return 1; }
    auto operator[](Index /*index*/) const { return Tensor<Shape<2>>::rand(); }
  };
  manual_seed(5);
  const std::vector first = Noise{}[0].to_vector();
  const std::vector second = Noise{}[0].to_vector();
  manual_seed(5);
  CHECK(data::collate(Noise{}).get<0>().to_vector() == first);
  CHECK(data::collate(Noise{}).get<0>().to_vector() == second);
}
