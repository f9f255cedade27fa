#include <algorithm>
#include <array>
#include <sampan/data/adaptors.hpp>
#include <sampan/data/curriculum_sampler.hpp>
#include <sampan/data/loader.hpp>
#include <sampan/data/tensor_dataset.hpp>
#include <sampan/data/windows.hpp>
#include <sampan/tensor/members.hpp>
#include <span>
#include <string>
#include <vector>

#include "support/catch.hpp"

using namespace sampan;

namespace {

template <class T>
using Nested = std::vector<std::vector<T>>;

template <class Data, class... Extras>
auto whole_batch(Data&& dataset, Extras... extras) {
  const auto size = static_cast<Index>(dataset.size());
  data::DataLoader loader{std::forward<Data>(dataset), data::BatchSampler{data::InOrder{size}, size}, {}, extras...};
  return *loader.begin();
}

struct Review {
  std::vector<int> words;
  std::array<float, 2> place;
  std::string author;
  bool liked;
};

class Listed {
 public:
  explicit Listed(int value) : kept(value), unused_(value) {}
  int unused() const { return unused_; }
  int kept;
  SAMPAN_MEMBERS(kept)

 private:
  int unused_;
};

}  // namespace

TEST_CASE("a struct's fields become tensors, ragged tensors and strings, which are sliced together") {
  const std::vector<Review> reviews{{{1, 2}, {0, 1}, "a", true}, {{}, {2, 3}, "b", false}, {{3}, {4, 5}, "c", true}};
  const auto batch = whole_batch(reviews);
  const auto [words, place, author, liked] = batch.slice(1, 3);
  static_assert(std::same_as<decltype(words), const Ragged<Shape<>, int>>);
  static_assert(std::same_as<decltype(place), const Tensor<Shape<dyn, 2>>>);
  CHECK(batch.get<0>().to_vectors() == Nested<int>{{1, 2}, {}, {3}});
  CHECK(words.to_vectors() == Nested<int>{{}, {3}});
  CHECK(place.to_vector() == std::vector<float>{2, 3, 4, 5});
  CHECK(author == std::vector<std::string>{"b", "c"});
  CHECK(liked.to_vector() == std::vector{false, true});

  const auto [only] = whole_batch(std::vector{Listed(4), Listed(5)});
  CHECK(only.to_vector() == std::vector{4, 5});
}

TEST_CASE("sequences of boxes and of tensors are ragged or padded") {
  const Nested<std::array<float, 2>> boxes{{{1, 2}, {3, 4}}, {}, {{5, 6}}};
  const auto [ragged, marked, padded, fixed] = whole_batch(
      data::Mapped{boxes, [](const auto& own) {
                     const Tensor<Shape<dyn, 2>> tensor(own);
                     return std::tuple(std::span(own), data::Sequence{tensor}, data::Padded{tensor, {.value = -1}},
                                       data::Padded{own, {.length = 3}});
                   }});
  static_assert(std::same_as<decltype(ragged), const Ragged<Shape<2>>> &&
                std::same_as<decltype(marked), decltype(ragged)>);
  CHECK(ragged.to_vectors() == Nested<float>{{1, 2, 3, 4}, {}, {5, 6}});
  CHECK(marked.to_vectors() == ragged.to_vectors());
  CHECK(padded.to_vector() == std::vector<float>{1, 2, 3, 4, -1, -1, -1, -1, 5, 6, -1, -1});
  CHECK(fixed.dims() == Dims{3, 3, 2});

  const auto too_short = [](const auto& own) { return data::Padded{own, {.length = 1}}; };
  CHECK_THROWS_WITH(whole_batch(data::Mapped{boxes, too_short}),
                    ContainsSubstring("sample 0: field 0 has 2 items, but is to be padded to 1"));
  using Rows = Tensor<Shape<dyn, dyn>>;
  CHECK_THROWS_WITH(whole_batch(std::vector{data::Sequence{Rows::ones({1, 2})}, data::Sequence{Rows::ones({1, 3})}}),
                    ContainsSubstring("sample 1: its items are [3], but those of the batch's first sample are [2]"));
}

TEST_CASE("a Collate replaces collation, and a PostProcess sees the difficulty of its own batch", "[threads]") {
  const auto sizes = [](const std::vector<std::string>& texts) {
    std::vector<std::size_t> found;
    found.reserve(texts.size());
    for (const std::string& text : texts) found.push_back(text.size());
    return std::tuple(Tensor<Shape<dyn>>(found), texts);
  };
  const auto [lengths, texts] = whole_batch(std::vector<std::string>{"ab", "cde"}, data::Collate{sizes}, Cpu{});
  CHECK(lengths.to_vector() == std::vector<float>{2, 3});
  CHECK(texts[1] == "cde");
  const data::Collate one_row{[](const auto& /*samples*/) { return Tensor<Shape<1>>{0}; }};
  CHECK_THROWS_WITH(whole_batch(std::vector{1, 2}, one_row), ContainsSubstring("needs a row for each of 2 samples"));

  const data::CurriculumMetric length{.admit = data::Admit::all, .max_difficulty = 9, .pacing = data::LinearPacing{8}};
  const data::PostProcess cut{
      [](const auto& batch) { return slice<1>(batch.template get<0>(), 0, batch.difficulties()[0]); }};
  data::DataLoader loader{
      data::TensorDataset{Tensor<Shape<8, 9>>::ones()}, data::CurriculumSampler{8, {length}, {1}}, {.workers = 3}, cut};
  Index step = 0;
  for (const auto& [rows] : loader) CHECK(rows.dims() == Dims{1, ++step + 1});
  CHECK(step == 8);
}

TEST_CASE("a batch leaves out its fillers, and is shared out evenly") {
  const data::Batch batch({{4, 5, 6, 4, 5}, 2}, Tensor<Shape<dyn>>{0, 1, 2, 3, 4});
  CHECK(batch.real().get<0>().to_vector() == std::vector<float>{0, 1, 2});
  CHECK(batch.mask().to_vector() == std::vector{true, true, true, false, false});
  for (Index parts = 1; parts < 8; ++parts) {
    Index next = 0;
    for (Index part = 0; part < parts; ++part) {
      const auto share = batch.with_fillers().share(part, parts).on(Cpu{});
      CHECK((share.size() == 5 / parts || share.size() == 5 / parts + 1));
      for (Index i = 0; i < share.size(); ++i) CHECK((share.position(i) == next && share.get<0>().at(i) == next++));
    }
    CHECK(next == 5);
  }
  CHECK_THROWS_AS(batch.share(2, 2), ValueError);
}

TEST_CASE("data sets are joined, cut and split, and read the user's own arrays in place") {
  float heights[] = {1, 2, 3};
  std::vector labels{true, false, true};
  const data::ArrayDataset arrays{heights, labels};
  heights[2] = 7;
  const auto [x, y] = whole_batch(data::Subset{arrays, {2, 1}});
  CHECK(x.to_vector() == std::vector<float>{7, 2});
  CHECK(y.to_vector() == std::vector{true, false});
  CHECK_THROWS_WITH(data::ArrayDataset(heights, std::vector{1}), ContainsSubstring("the arrays have 3 and 1 items"));
  CHECK_THROWS_WITH(data::Subset(labels, {3}), ContainsSubstring("it has 3 samples, and none is 3"));

  const int table[2][3] = {{1, 2, 3}, {4, 5, 6}};
  const Tensor<Shape<dyn, 3>, int> rows =
      whole_batch(data::Subset{data::ArrayDataset{table}, std::vector<std::size_t>{1}}).get<0>();
  CHECK(rows.to_vector() == std::vector{4, 5, 6});

  const std::vector first{1, 2};
  CHECK(whole_batch(data::Concat{first, std::vector<int>{}, std::array{3}}).get<0>().to_vector() ==
        std::vector{1, 2, 3});

  const auto numbers = [] { return data::TensorDataset{arange(10)}; };
  const auto [train, held_out] = data::split(numbers(), 0.75);
  std::vector<Index> all = whole_batch(train).get<0>().to_vector();
  CHECK(all == train.indices());
  CHECK(all.size() == 8);
  all.insert(all.end(), held_out.indices().begin(), held_out.indices().end());
  CHECK(std::ranges::is_permutation(all, arange(10).to_vector()));
  CHECK(data::split(numbers(), 0.75, {.seed = 1}).first.indices() != train.indices());
  CHECK(data::split(numbers(), 0.8, {.shuffle = false}).second.indices() == std::vector<Index>{8, 9});
}

TEST_CASE("windows slide over a series") {
  const auto series = arange(8);
  const auto [past, future] = whole_batch(data::Windows{series, {.length = 3, .horizon = 2, .stride = 2}});
  CHECK(past.to_vector() == std::vector<Index>{0, 1, 2, 2, 3, 4});
  CHECK(future.to_vector() == std::vector<Index>{3, 4, 5, 6});
  const data::Windows shifted{series, arange<float>(8), {.length = 3, .horizon = 3, .offset = 1}};
  CHECK(shifted.size() == 5);
  CHECK(shifted[4].second.to_vector() == std::vector<float>{5, 6, 7});
  CHECK_THROWS_WITH(data::Windows(series, {.length = 8}), ContainsSubstring("a series of 8 has no room"));
}
