// The cases that work along or across the rows of a matrix.
#include "cases.hpp"

void bench::add_matrix_cases(Cases& cases) {
  BENCH_CASE(MatrixOperands, "contiguous:transpose", contiguous(transpose<0, 1>(in.x)));
  BENCH_CASE(MatrixOperands, "contiguous:slice", contiguous(slice<1>(in.x, 0, in.columns, 2)));
  BENCH_CASE(MatrixOperands, "operator+:transposed", transpose<0, 1>(in.x) + contiguous(transpose<0, 1>(in.y)));
  BENCH_CASE(MatrixOperands, "concat:rows", concat<0>(in.x, in.y));
  BENCH_CASE(MatrixOperands, "concat:columns", concat<1>(in.x, in.y));
  BENCH_CASE(MatrixOperands, "stack", stack<2>(in.x, in.y));
  BENCH_CASE(MatrixOperands, "pad", pad<1>(in.x, 1, 2));
  BENCH_CASE(MatrixOperands, "pad:reflect", pad<1>(in.x, 1, 2, {PadMode::reflect}));
  BENCH_CASE(MatrixOperands, "sum", sum(in.positive * 0.001));
  BENCH_CASE(MatrixOperands, "sum:rows", sum<1>(in.x));
  BENCH_CASE(MatrixOperands, "sum:columns", sum<0>(in.x));
  BENCH_CASE(MatrixOperands, "mean", mean(in.positive));
  BENCH_CASE(MatrixOperands, "mean:rows", mean<1>(in.x));
  BENCH_CASE(MatrixOperands, "variance:rows", variance<1>(in.x));
  BENCH_CASE(MatrixOperands, "max", max(in.x));
  BENCH_CASE(MatrixOperands, "max:rows", max<1>(in.x));
  BENCH_CASE(MatrixOperands, "min:columns", min<0>(in.x));
  BENCH_CASE(MatrixOperands, "any", any(in.mask));
  BENCH_CASE(MatrixOperands, "all:rows", all<1>(in.mask));
  BENCH_CASE(MatrixOperands, "sum:mask", sum(in.mask));
  BENCH_CASE(MatrixOperands, "argmax:rows", argmax<1>(in.x));
  BENCH_CASE(MatrixOperands, "argmin:columns", argmin<0>(in.x));
  BENCH_CASE(MatrixOperands, "top_k", top_k(in.x, 3).values);
  BENCH_CASE(MatrixOperands, "top_k:sort", top_k(in.x, in.columns).values);
  BENCH_CASE(MatrixOperands, "cumsum:rows", cumsum<1>(in.x));
  BENCH_CASE(MatrixOperands, "cumsum:columns", cumsum<0>(in.x));
  BENCH_CASE(MatrixOperands, "softmax", softmax(in.x));
  BENCH_CASE(MatrixOperands, "softmax:columns", softmax<0>(in.x));
  BENCH_CASE(MatrixOperands, "log_softmax", log_softmax(in.x));
  BENCH_CASE(MatrixOperands, "cross_entropy", cross_entropy(in.x, in.labels));
  BENCH_CASE(MatrixOperands, "mse_loss", mse_loss(in.x, in.y));
  BENCH_CASE(MatrixOperands, "layer_norm", layer_norm(in.x, in.scale, in.scale));
  BENCH_CASE(MatrixOperands, "rms_norm", rms_norm(in.x, in.scale));
  BENCH_CASE(MatrixOperands, "normalize", normalize(in.x));
  BENCH_CASE(MatrixOperands, "cosine_similarity", cosine_similarity(in.x, in.y));
  BENCH_CASE(MatrixOperands, "gather", gather<1>(in.x, in.places));
  BENCH_CASE(MatrixOperands, "index_select", index_select<0>(in.x, in.ids));
  BENCH_CASE(MatrixOperands, "scatter", scatter<1>(in.x, in.places, in.y));
  BENCH_CASE(MatrixOperands, "scatter_add", scatter_add<1>(in.x, in.places, in.y));
  BENCH_CASE(MatrixOperands, "index_add", index_add<0>(in.x, in.ids, in.y));
  BENCH_CASE(MatrixOperands, "embedding", embedding(in.ids, in.table));
  BENCH_CASE(MatrixOperands, "embedding_bag", embedding_bag(in.bags, in.table, SequencePooling::sum));
  BENCH_CASE(MatrixOperands, "linear", linear(in.x, in.weight));
  BENCH_CASE(MatrixOperands, "matmul", matmul(in.x, in.factor));
  BENCH_CASE(MatrixOperands, "matmul:vector", matmul(in.x, in.row));
  BENCH_CASE(MatrixOperands, "matmul:transposed", matmul(transpose<0, 1>(in.factor), transpose<0, 1>(in.x)));
}
