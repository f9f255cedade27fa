#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <sampan/engine/cpu/attention.hpp>
#include <vector>

#include "support/kernel_check.hpp"

namespace sampan::detail {
namespace {

struct AttentionCase {
  Index queries;
  Index keys;
  Index features;
  Index value_features;
  bool causal;
  bool masked;
  Index heads = 2;
};

/// One sample, stored by position as a projection leaves it: [length, heads, features].
template <class T>
Strided<T> by_position(T* data, Index heads, Index features) {
  return {data, {0, features, heads * features, 1}};
}

/// The result and the three gradients, from the formula in double.
template <class T>
std::array<std::vector<double>, 4> plain_attention(const AttentionBackward<T>& problem) {
  const AttentionInputs<T>& in = problem.inputs;
  const auto place = [](const auto& all, Index head, Index row, Index column) {
    return head * all.strides[1] + row * all.strides[2] + column * all.strides[3];
  };
  const auto dot = [&](const Strided<const T>& a, Index row, const Strided<const T>& b, Index other, Index head) {
    double sum = 0;
    for (Index i = 0; i < a.strides[1]; ++i) {
      sum += convert<double>(a.data[place(a, head, row, i)]) * convert<double>(b.data[place(b, head, other, i)]);
    }
    return sum;
  };
  const auto add = [&](std::vector<double>& to, Index row, double factor, const Strided<const T>& from, Index other,
                       Index head) {
    for (Index i = 0; i < from.strides[1]; ++i) {
      to[place(from, head, row, i)] += factor * convert<double>(from.data[place(from, head, other, i)]);
    }
  };
  std::array<std::vector<double>, 4> out{std::vector<double>(in.heads * in.queries * in.value_features),
                                         std::vector<double>(in.heads * in.queries * in.features),
                                         std::vector<double>(in.heads * in.keys * in.features),
                                         std::vector<double>(in.heads * in.keys * in.value_features)};
  for (Index head = 0; head < in.heads; ++head) {
    for (Index query = 0; query < in.queries; ++query) {
      std::vector<double> weights(in.causal ? in.keys - in.queries + query + 1 : in.keys);
      double total = 1e-300;  // a query may see no key
      double along = 0;
      for (Index key = 0; key < std::ssize(weights); ++key) {
        if (in.mask.data != nullptr && !in.mask.data[place(in.mask, head, query, key)]) continue;
        total += weights[key] = std::exp(in.scale * dot(in.query, query, in.key, key, head));
        along += weights[key] * dot(problem.dy, query, in.value, key, head);
      }
      for (Index key = 0; key < std::ssize(weights); ++key) {
        const double weight = weights[key] / total;
        const double dscore = weight * (dot(problem.dy, query, in.value, key, head) - along / total) * in.scale;
        add(out[0], query, weight, in.value, key, head);
        add(out[1], query, dscore, in.key, key, head);
        add(out[2], key, dscore, in.query, query, head);
        add(out[3], key, weight, problem.dy, query, head);
      }
    }
  }
  return out;
}

template <class T>
void check_attention(const AttentionCase& shape, std::initializer_list<int> threads = {1}) {
  CAPTURE(shape.queries, shape.keys, shape.features, shape.value_features, shape.causal, shape.masked);
  const Index heads = shape.heads;
  test::Seeded seeded(31);
  const auto query = seeded.values<T>(heads * shape.queries * shape.features);
  const auto key = seeded.values<T>(heads * shape.keys * shape.features);
  const auto value = seeded.values<T>(heads * shape.keys * shape.value_features);
  const auto dy = seeded.values<T>(heads * shape.queries * shape.value_features);
  const auto mask = seeded.integers<std::uint8_t>(shape.queries * shape.keys, 0, 1);
  const AttentionInputs<T> inputs{
      1,
      heads,
      shape.queries,
      shape.keys,
      shape.features,
      shape.value_features,
      shape.causal,
      0.75,
      by_position(query.data(), heads, shape.features),
      by_position(key.data(), heads, shape.features),
      by_position(value.data(), heads, shape.value_features),
      {shape.masked ? reinterpret_cast<const bool*>(mask.data()) : nullptr, {0, 0, shape.keys, 1}}};
  AttentionBackward<T> backward{inputs, by_position(dy.data(), heads, shape.value_features), {}, {}, {}};
  const auto exact = plain_attention(backward);

  test::for_each_configuration(threads, [&] {
    std::array<std::vector<T>, 4> actual;
    for (std::size_t i = 0; i < actual.size(); ++i) actual[i] = test::unwritten<T>(std::ssize(exact[i]));
    launch(Cpu{}, AttentionForward<T>{inputs, by_position(actual[0].data(), heads, shape.value_features)});
    backward.dquery = by_position(actual[1].data(), heads, shape.features);
    backward.dkey = by_position(actual[2].data(), heads, shape.features);
    backward.dvalue = by_position(actual[3].data(), heads, shape.value_features);
    launch(Cpu{}, backward);
    for (std::size_t i = 0; i < actual.size(); ++i) {
      std::vector<T> expected(exact[i].size());
      std::ranges::transform(exact[i], expected.begin(), convert<T, double>);
      CAPTURE(i);
      CHECK_CLOSE(actual[i], expected);
    }
  });
}

TEMPLATE_TEST_CASE("attention by heads agrees with the formula", "", float, bfloat16) {
  test::Seeded seeded(32);
  for (int trial = 0; trial < 12; ++trial) {
    const Index queries = seeded.integer(1, trial % 3 == 0 ? 3 : 70);
    check_attention<TestType>({queries, queries + seeded.integer(0, 9), seeded.integer(1, 20), seeded.integer(1, 20),
                               trial % 2 == 0, trial % 4 < 2});
  }
  check_attention<TestType>({1, 40, 70, 70, false, false});
  check_attention<TestType>({97, 513, 2, 1, true, true, 1});
}

TEST_CASE("attention's gradients are right over more queries than one running sum takes") {
  check_attention<float>({2100, 2, 1, 1, false, false, 1});
}

TEST_CASE("attention by heads does not depend on which thread takes a head", "[threads]") {
  check_attention<float>({40, 70, 3, 2, true, false, 7}, {2, 3});
}

}  // namespace
}  // namespace sampan::detail
