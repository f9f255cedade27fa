#include <cmath>
#include <vector>

#include "support/catch.hpp"
#include "support/tensors.hpp"

using namespace sampan;

TEST_CASE("a standardizer takes its statistics at once or by batches, and they are part of the module") {
  const Tensor<Shape<dyn, 2>> rows{{1000001, 5}, {1000003, 5}, {1000005, 5}, {1000007, 5}};
  nn::Standardizer<2, test::Device> whole;
  whole.fit(rows);
  CHECK(whole.mean.to_vector() == test::Floats{1000004, 5});
  CHECK(whole.deviation.to_vector() == test::Floats{std::sqrt(5.0F), 1});

  nn::Standardizer<dyn, test::Device> streamed(2);
  streamed.fit(std::vector{slice<0>(rows, 0, 1), slice<0>(rows, 1, 4)}, [](const auto& batch) { return batch; });
  CHECK(streamed.deviation.to_vector() == whole.deviation.to_vector());

  nn::Standardizer<2, test::Device> loaded;
  clone_into(whole, loaded);
  const test::Matrix x{{1000009, 7}};
  CHECK(test::largest_difference(loaded(x), test::Matrix{{std::sqrt(5.0F), 2}}) < 1e-6);
  CHECK(loaded.inverse(loaded(x)).to_vector() == x.to_vector());

  CHECK_THROWS_WITH(whole.fit(Tensor<Shape<dyn, 2>>{{1, 2}, {3, NAN}}), ContainsSubstring("feature 1 of row 1 is nan"));
  CHECK_THROWS_WITH(whole.fit(slice<0>(rows, 0, 0)), ContainsSubstring("no rows"));
  CHECK_THROWS_WITH(whole(test::Matrix{{1}}), ContainsSubstring("needs 2 features"));
  CHECK(whole.mean.to_vector() == test::Floats{1000004, 5});
}

TEST_CASE("a standardizer takes a loader's whole epoch without fillers, and leaves its position") {
  data::DataLoader loader{data::TensorDataset{Tensor<Shape<5, 1>>{0, 0, 0, 0, 10}},
                          data::BatchSampler{data::InOrder{5}, 4, data::LastBatch::fill}};
  static_cast<void>(*loader.begin());
  const data::LoaderState before = loader.state();
  nn::Standardizer<1, test::Device> standardizer;
  standardizer.fit(loader, [](const auto& batch) { return batch.template get<0>(); });
  CHECK(standardizer.mean.item() == 2);
  CHECK(loader.state() == before);
  CHECK_THROWS_WITH(loader.begin(), ContainsSubstring("rewind"));
}
