#include <cstdint>
#include <sampan/nn/embedding.hpp>
#include <sampan/nn/pairwise_losses.hpp>
#include <sampan/nn/recurrent.hpp>
#include <sampan/nn/sequence_conv.hpp>
#include <sampan/ops/similarity.hpp>
#include <string>
#include <vector>

#include "support/operation_check.hpp"

using namespace sampan;
using namespace sampan::test;

namespace {

Lengths lengths_in(const auto& in) { return Lengths(in.integer_vector(1).to_vector()); }
auto ragged_in(const auto& in) { return Ragged(in.matrix(0), lengths_in(in)); }
SequencePooling pooling_in(const auto& in) { return static_cast<SequencePooling>(in.whole("pooling")); }

/// The case's states and then its weights follow the lengths. The result is the output and the states, flat.
template <nn::CellKind Kind, int Directions, class In>
auto stored_recurrent(const In& in, bool like_paddle = false) {
  constexpr bool lstm = Kind == nn::CellKind::lstm;
  const Dims state = in.cube(2).dims();
  nn::Recurrent<Kind, Directions, 2, dyn, Device, typename In::Weight> layer(
      2, state[2], {.layers = state[0] / Directions, .like_paddle = like_paddle});
  std::size_t next = lstm ? 4 : 3;
  for (auto& own : layer.weights) {
    lend_to(own.weight_ih, in.weight_matrix(next++));
    lend_to(own.weight_hh, in.weight_matrix(next++));
    lend_to(own.bias_ih, in.weight_vector(next++));
    lend_to(own.bias_hh, in.weight_vector(next++));
    if (own.peepholes.defined()) lend_to(own.peepholes, in.weight_matrix(next++));
  }
  const auto result = layer(ragged_in(in), {in.cube(2), lstm ? in.cube(3) : decltype(in.cube(3)){}});
  std::vector parts{reshape<Shape<dyn>>(result.output.values()), reshape<Shape<dyn>>(result.state.hidden)};
  if (lstm) parts.push_back(reshape<Shape<dyn>>(result.state.cell));
  return concat<0>(parts);
}

using Sequences = Ragged<Shape<>, float, Device>;
using NestedFloats = std::vector<std::vector<float>>;

}  // namespace

TEST_CASE("sequence operations match PyTorch") {
  CHECK_OPERATION("to_padded", to_padded(ragged_in(in), {.value = -3}));
  CHECK_OPERATION("to_ragged", to_ragged(in.cube(0), lengths_in(in)).values());
  CHECK_OPERATION_16("sequence_pool", sequence_pool(ragged_in(in), pooling_in(in)));
  CHECK_OPERATION("embedding_bag",
                  embedding_bag(Ragged(in.integer_vector(0), lengths_in(in)), in.weight_matrix(2), pooling_in(in)));
  // Of a table that is no leaf, the gradient is dense.
  CHECK_OPERATION("embedding_bag", embedding_bag(Ragged(in.integer_vector(0), lengths_in(in)),
                                                 copy(in.weight_matrix(2)), pooling_in(in)));
  CHECK_OPERATION("sequence_conv", sequence_conv(ragged_in(in), in.cube(2), in.weight_vector(3)).values());
}

TEST_CASE("cosines and pairwise losses match PyTorch") {
  CHECK_OPERATION("softsign", softsign(in.matrix(0)));
  CHECK_OPERATION_16("cosine_similarity", cosine_similarity(in.matrix(0), in.matrix(1)));
  CHECK_OPERATION_16("normalize", normalize(in.matrix(0), {in.real("epsilon")}));
  const auto long_rows = Matrix<bfloat16>::randn({3, 37});
  CHECK(normalize(long_rows).to_vector() == cast<bfloat16>(normalize(cast<float>(long_rows))).to_vector());
  CHECK_OPERATION("pairwise_hinge_loss", pairwise_hinge_loss(in.vector(0), in.vector(1), {in.real("margin")}));
  CHECK_OPERATION("pairwise_sigmoid_loss", pairwise_sigmoid_loss(in.vector(0), in.vector(1)));
  CHECK_OPERATION("pairwise_logistic_loss", pairwise_logistic_loss(in.vector(0), in.vector(1)));
}

TEST_CASE("recurrent layers match PyTorch's, and Paddle's formulas") {
  using enum nn::CellKind;
  CHECK_OPERATION("gru", stored_recurrent<gru, 1>(in));
  CHECK_OPERATION("lstm", stored_recurrent<lstm, 1>(in));
  CHECK_OPERATION("bigru", stored_recurrent<gru, 2>(in));
  CHECK_OPERATION("bilstm", stored_recurrent<lstm, 2>(in));
  CHECK_OPERATION("paddle gru", stored_recurrent<gru, 1>(in, true));
  CHECK_OPERATION("paddle lstm", stored_recurrent<lstm, 1>(in, true));
}

TEST_CASE("a ragged tensor is cut, joined and masked by sequence") {
  const Sequences x{{1, 2, 3}, {}, {4}};
  CHECK(x.lengths() == Lengths{3, 0, 1});
  CHECK(concat(slice(x, 1, 3), x).to_vectors() == NestedFloats{{}, {4}, {1, 2, 3}, {}, {4}});
  CHECK(truncate(x, 2).to_vectors() == NestedFloats{{1, 2}, {}, {4}});
  const nn::SequenceConv<2, 3, 3, Device> conv;
  const auto dense = Tensor<Shape<2, 4, 2>, float, Device>::randn();
  CHECK(select<0>(conv(dense), 1).to_vector() == select(conv(to_ragged(dense)), 1).to_vector());
  CHECK_HOLDS(select(x, 2), {1}, {4});
  CHECK_HOLDS(item_mask(x), {3, 3}, {1, 1, 1, 0, 0, 0, 1, 0, 0});
  CHECK_HOLDS(to_padded(slice(x, 1, 3), {.length = 2, .value = 9}), {2, 2}, {9, 9, 4, 9});
  CHECK_HOLDS(to_padded(slice(x, 1, 1)), {0, 0}, {});

  CHECK_REFUSED(ShapeError, "the lengths add up to 3, but the values are [2]", Sequences({1, 2}, Lengths{1, 2}));
  CHECK_REFUSED(ValueError, "sequence 1 cannot have the length -2", Lengths{1, -2});
  CHECK_REFUSED(ShapeError, "has 3 items, but the length is 2", to_padded(Sequences{{1, 2, 3}}, {.length = 2}));
  CHECK_REFUSED(ValueError, "does not lie within 1 sequences", slice(Sequences{{1}}, 0, 2));
  CHECK_REFUSED(ShapeError, "does not hold 1 sequences of up to 3", to_ragged(Matrix<>::ones({1, 2}), Lengths{3}));
}

TEST_CASE("an embedding bag refuses an id outside its table, and takes dense ids") {
  CHECK_REFUSED(ValueError, "embedding_bag: found the index 3 at element 1",
                nn::EmbeddingBag<3, 2, Device>{SequencePooling::sum}(RaggedIds<Device>{{0, 3}}).to_vector());
  CHECK_REFUSED(ValueError, "embedding_bag: found the index -1 at element 0",
                nn::EmbeddingBag<3, 2, Device>{SequencePooling::sum}(RaggedIds<Device>{{-1}}).to_vector());

  nn::EmbeddingBag<3, 1, Device> bag(SequencePooling::mean);
  bag.weight.assign(Matrix<>{{1}, {2}, {4}});
  const Matrix<std::int64_t> ids{{0, 2}, {1, 1}};
  CHECK_HOLDS(bag(ids), {2, 1}, {2.5, 2});
  // Two uses leave two pieces, which stay sparse and merge into one.
  sum(bag(ids) + bag(RaggedIds<Device>{{2}, {}})).backward();
  detail::Leaf& leaf = *detail::value_of(bag.weight).leaf();
  leaf.settle_gradient(false);
  REQUIRE(leaf.row_gradients.size() == 1);
  check_holds("the merged values", leaf.row_gradients[0].values, {{4, 1}, {0.5, 1, 1.5, 0}});
  bag.weight.clear_grad();
  sum(bag(ids)).backward();
  leaf.settle_gradient(false);
  check_holds("the values of one piece", leaf.row_gradients[0].values, {{4, 1}, {0.5, 1, 0.5, 0}});
}

TEST_CASE("a zero vector has the cosine 0 and a finite gradient") {
  const auto zero = Vector<>::zeros({3}).set_requires_grad();
  const auto cosine = cosine_similarity(zero, Vector<>{0, 2, 0}, {.epsilon = 0.25});
  cosine.backward();
  CHECK(cosine.item() == 0);
  CHECK_HOLDS(zero.grad(), {3}, {0, 4, 0});
}

TEST_CASE("a recurrent layer has PyTorch's names, and takes dense, empty and 16-bit batches") {
  manual_seed(5);
  const nn::BiLstm<3, 9, Device> layer({.layers = 2, .bias = false});
  std::string names;
  for_each_parameter(layer, [&](const std::string& name, const auto& /*parameter*/) { names += name + " "; });
  CHECK(names ==
        "weight_ih_l0 weight_hh_l0 weight_ih_l0_reverse weight_hh_l0_reverse "
        "weight_ih_l1 weight_hh_l1 weight_ih_l1_reverse weight_hh_l1_reverse ");

  const auto x = Tensor<Shape<2, 4, 3>, float, Device>::randn();
  const auto [output, last, state] = layer(x);
  static_assert(std::same_as<decltype(output)::ShapeType, Shape<2, 4, 18>>);
  CHECK(output.to_vector() == layer(to_ragged(x)).output.values().to_vector());
  // The forward direction ends at the last item, and the other at the first.
  CHECK(last.to_vector() ==
        concat<1>(slice<1>(select<1>(output, 3), 0, 9), slice<1>(select<1>(output, 0), 9, 18)).to_vector());
  CHECK(max(abs(cast<float>(layer(cast<bfloat16>(x)).last) - last)).item() < 0.01);

  for (const Lengths& lengths : {Lengths{}, Lengths{0, 0}}) {
    const auto none = layer(Ragged(Tensor<Shape<dyn, 3>, float, Device>::zeros({0, 3}), lengths));
    CHECK(none.last.to_vector() == std::vector<float>(static_cast<std::size_t>(18 * lengths.size())));
    sum(none.last).backward();
    CHECK(max(abs(layer.weights[0].weight_hh.grad())).item() == 0);
  }
  CHECK_THROWS_WITH(layer(x, {.hidden = slice<0>(state.hidden, 0, 2)}),
                    ContainsSubstring("the initial state must be [4, 2, 9], but it is [2, 2, 9]"));
}
