#include <concepts>
#include <sampan/core/dims.hpp>
#include <sampan/core/shape.hpp>

#include "support/catch.hpp"

namespace sampan::detail {
namespace {

TEST_CASE("Dims makes changed copies") {
  const Dims dims{2, 3, 5};
  CHECK(dims.with(1, 7) == Dims{2, 7, 5});
  CHECK(dims.without(0) == Dims{3, 5});
  CHECK(dims.without(2) == Dims{2, 3});
  CHECK(dims.inserted(0, 9) == Dims{9, 2, 3, 5});
  CHECK(dims.inserted(3, 9) == Dims{2, 3, 5, 9});
  CHECK(dims.permuted({2, 0, 1}) == Dims{5, 2, 3});
  CHECK(inverse_permutation({2, 0, 1}) == Dims{1, 2, 0});
  CHECK(dims != Dims{2, 3, 5, 0});
  CHECK(dims.product() == 30);
  CHECK(dims.product(1, 3) == 15);
  CHECK(Dims{}.product() == 1);
  CHECK(dims.to_string() == "[2, 3, 5]");
  CHECK(Dims{}.to_string() == "[]");

  const Dims full{1, 2, 3, 4, 5, 6, 7, 8};
  CHECK_THROWS_AS(full.inserted(8, 9), ShapeError);
}

TEST_CASE("contiguity ignores axes of one element, and empty arrays") {
  CHECK(contiguous_strides({2, 3, 5}) == Dims{15, 5, 1});
  CHECK(is_contiguous({2, 3, 5}, {15, 5, 1}));
  CHECK(is_contiguous({2, 1, 5}, {5, 99, 1}));
  CHECK(is_contiguous({2, 0, 5}, {7, 7, 7}));
  CHECK(is_contiguous({}, {}));
  CHECK_FALSE(is_contiguous({2, 3}, {1, 2}));
  CHECK_FALSE(is_contiguous({2, 3}, {4, 1}));
  CHECK_FALSE(is_contiguous({2, 3}, {0, 1}));
}

TEST_CASE("extents from a user cannot be negative or overflow") {
  constexpr Index huge = Index{1} << 32;
  CHECK(checked_size({2, 3}) == 6);
  CHECK(checked_size({huge, 0}) == 0);
  CHECK_THROWS_WITH(checked_size({2, -3}), ContainsSubstring("negative, but got [2, -3]"));
  CHECK_THROWS_AS(checked_size({huge, huge}), ShapeError);
  CHECK_THROWS_AS(checked_size({0, huge, huge}), ShapeError);
  CHECK_THROWS_AS(checked_size({huge, 1 << 25}), ShapeError);
}

TEST_CASE("broadcasting follows NumPy, also with unknown extents") {
  CHECK(broadcast_dims({4, 1, 3}, {5, 1}) == Dims{4, 5, 3});
  CHECK(broadcast_dims({}, {2}) == Dims{2});
  CHECK(broadcast_dims({1, 0}, {0, 1}) == Dims{0, 0});
  CHECK(broadcast_dims({dyn, 1, dyn, 3, dyn}, {1, dyn, 2, dyn, dyn}) == Dims{dyn, dyn, 2, 3, dyn});
  CHECK(can_broadcast({4, 1, 3}, {5, dyn}));
  CHECK_FALSE(can_broadcast({4, 3}, {4}));
  CHECK_FALSE(can_broadcast({0}, {2}));
}

TEST_CASE("shapes are computed at compile time") {
  using Images = Shape<dyn, 28, 3>;
  STATIC_REQUIRE(Images::dynamic_count == 1);
  STATIC_REQUIRE(extent_of<Images, -2> == 28);
  STATIC_REQUIRE(std::same_as<WithExtent<Images, -1, 8>, Shape<dyn, 28, 8>>);
  STATIC_REQUIRE(std::same_as<WithoutAxis<Images, 0>, Shape<28, 3>>);
  STATIC_REQUIRE(std::same_as<WithNewAxis<Images, -1, 2>, Shape<dyn, 28, 3, 2>>);
  STATIC_REQUIRE(std::same_as<WithNewAxis<Shape<>, 0, 2>, Shape<2>>);
  STATIC_REQUIRE(std::same_as<BroadcastShape<Images, Shape<5, 1, 1, 3>>, Shape<5, dyn, 28, 3>>);
  STATIC_REQUIRE(static_product(Images::dims(), 1, 3) == 84);
  STATIC_REQUIRE(static_product(Images::dims(), 0, 2) == dyn);
}

TEST_CASE("extents are checked against a pattern") {
  CHECK_NOTHROW(check_dims("linear", {dyn, 10}, {4, 10}));
  CHECK_THROWS_WITH(check_dims("linear", {dyn, 10}, {4, 12}), "linear: needs [dyn, 10], but got [4, 12]");
  CHECK_THROWS_AS(check_dims("linear", {dyn, 10}, {10}), ShapeError);
}

TEST_CASE("one unknown extent is inferred from the size") {
  CHECK(infer_dims("reshape", {2, dyn, 3}, 24) == Dims{2, 4, 3});
  CHECK(infer_dims("reshape", {dyn, 3}, 0) == Dims{0, 3});
  CHECK(infer_dims("reshape", {}, 1) == Dims{});
  CHECK_THROWS_WITH(infer_dims("reshape", {dyn, 5}, 24), "reshape: 24 elements do not make [dyn, 5]");
  CHECK_THROWS_WITH(infer_dims("reshape", {dyn, dyn}, 24), ContainsSubstring("only one extent"));
  CHECK_THROWS_AS(infer_dims("reshape", {dyn, 0}, 24), ShapeError);
  CHECK_THROWS_AS(infer_dims("reshape", {-2, -3}, 6), ShapeError);
}

}  // namespace
}  // namespace sampan::detail
