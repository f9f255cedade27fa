// The Sampan column of the table in docs/coming-from.md, for porting_test.py.
#pragma once

#include <cstdint>
#include <sampan/io.hpp>
#include <sampan/sampan.hpp>
#include <string>
#include <tuple>
#include <vector>

#include "models/tools/twin_files.hpp"

namespace sampan::test {

struct PortedLayers {
  nn::ModuleList<nn::Linear<6, 6>> list{2};
  nn::Conv2d<3, 8, Window{.size = 3, .padding = 1}> conv;
  nn::BatchNorm<3> batch_norm;
  nn::RmsNorm<6> rms_norm{{.epsilon = 1.1920929e-7}};
  nn::EmbeddingBag<5, 6> bag{SequencePooling::mean};
  nn::TransformerBlock<6, 2, 8, nn::Relu> encoder{{.norm_first = false}};
  nn::Gru<6, 4> gru;
  nn::Lstm<6, 4> lstm;
  nn::Embedding<5, 6> table;
  nn::Linear<6, 5> head;
  SAMPAN_MEMBERS(list, conv, batch_norm, rms_norm, bag, encoder, gru, lstm, table, head)
};

/// Its gradient is not its derivative, so a result shows that it was used.
struct ReverseGradient {
  auto forward(const auto& x) const { return x * 2; }
  auto backward(const auto& dy, const auto& /*y*/, const auto& /*x*/) const { return std::tuple{-dy}; }
};

class PortingTable {
  using Rows = Tensor<Shape<dyn, 6>>;
  using Mask = Tensor<Shape<dyn, dyn>, bool>;

 public:
  explicit PortingTable(const TwinFiles& files)
      : files_(files), x_(files.input<Rows::ShapeType>("x")), ids_(files.input<Shape<dyn, dyn>, std::int64_t>("ids")) {
    io::load_weights(files.weights, net_);
  }

  void run() {
    tensors();
    layers();
    sequences();
    training();
    tools();
    out_.save(files_.outputs);
  }

 private:
  void note(const char* name, const AnyTensor auto& tensor) { out_.add(name, copy(tensor.detach())); }
  void note(const char* name, const std::vector<float>& values) { note(name, Tensor<Shape<dyn>>(values)); }

  static float refuses(const auto& work) {
    try {
      work();
      return 0;
    } catch (const Error&) {
      return 1;
    }
  }

  Rows gradient_of(const auto& function) const {
    const Rows x = copy(x_).set_requires_grad();
    sum(function(x)).backward();
    return x.grad();
  }

  void tensors() {
    manual_seed(0);
    note("randn", Tensor<Shape<dyn, 3>>::randn({2000, 3}));
    note("sum", sum<1>(x_, keep_axes));
    note("slice", slice<1>(x_, 2, 5));
    note("select", select<1>(x_, -1));
    note("long slice", {refuses([&] { slice<1>(x_, 2, 9); })});
    const auto [left, right] = split<-1, 2>(x_);
    note("chunks", concat<0>(right, left));
    note("uneven chunks", {refuses([&] { split<0, 4>(x_); })});
    note("cast", cast<float>(cast<std::int64_t>(x_ * 3)));
    note("narrow cast", cast<std::uint8_t>(Tensor<Shape<2>>{300, -1}));
    note("masked_fill", where(x_ > 0, 0, x_));
    note("custom gradient", gradient_of([](const Rows& x) { return custom_op(ReverseGradient{}, x) * x; }));
    const NoGrad no_grad;
    note("recorded", {static_cast<float>(net_.head(x_).requires_grad())});
  }

  void layers() {
    const auto images = files_.input<Shape<dyn, dyn, dyn, 3>>("images");
    note("list", net_.list(x_));
    note("conv", net_.conv(images));
    note("batch norm", net_.batch_norm(images));
    nn::eval(net_);
    note("eval", net_.batch_norm(images));
    note("rms norm", net_.rms_norm(x_ * 1e-3));
    note("default rms norm", nn::RmsNorm<6>{}(x_ * 1e-3));
    note("bag", net_.bag(ids_));
    note("autocast", net_.head(cast<bfloat16>(x_)));
  }

  void sequences() {
    const auto texts = files_.input<Shape<dyn, dyn, 6>>("texts");
    const Mask padding = files_.input<Mask::ShapeType, bool>("padding");
    const Mask hidden = files_.input<Mask::ShapeType, bool>("hidden");
    note("encoder", net_.encoder(texts));
    note("key_padding_mask", net_.encoder(texts, unsqueeze<1>(!padding)));
    note("attn_mask", net_.encoder(texts, unsqueeze<0>(!hidden)));
    const auto heads = unsqueeze<1>(texts);
    note("attention", attention(heads, heads, heads, !hidden));
    note("causal attention", attention(slice<2>(heads, 1, 3), heads, heads, {.causal = true}));
    const auto ragged = to_ragged(texts, Lengths{2, 3, 1});
    note("gru", net_.gru(texts).output);
    note("lstm", net_.lstm(texts).output);
    note("packed", net_.lstm(ragged).last);
  }

  void training() {
    const auto labels = select<1>(ids_, 0);
    net_.head.weight.tie_to(net_.table.weight);
    nn::freeze(net_.list[0]);
    const auto loss_of = [&](const auto& head) {
      return cross_entropy(head(net_.list(net_.table(select<1>(ids_, 1)))), labels);
    };
    optim::Optimizer{net_, optim::Sgd{.lr = 0.5}}.minimize(loss_of(net_.head));
    note("frozen", net_.list[0].weight);
    note("stepped", net_.list[1].weight);
    note("tied", net_.head.weight);

    Parameter<Shape<dyn, 6>> weight(copy(x_));
    optim::Optimizer opt{weight, optim::LossScaler{}, optim::ClipByGlobalNorm{1.0}, optim::Sgd{.lr = 1}};
    opt.set_schedule(optim::StepDecay{.steps = 2, .gamma = 0.5});
    for (const double factor : {1.0, 1e37, 1.0, 1.0}) opt.minimize(mean(square(weight)) * 9 * factor);
    note("scaled and clipped", weight);
    note("loss scale", {static_cast<float>(opt.loss_scale())});

    // Three samples, which two replicas share unevenly.
    dist::Replicas replicas{net_.list[1], 2};
    const data::TensorDataset rows{x_};
    data::DataLoader loader{rows, data::BatchSampler{data::Shuffle{rows.size()}, 3}};
    optim::Optimizer shared{replicas, optim::Sgd{.lr = 0.5}};
    for (const auto& batch : loader) {
      shared.minimize(replicas, batch, [](const auto& model, const auto& share) {
        return mean_loss(square(model(share.template get<0>())));
      });
    }
    note("data parallel", (*replicas).weight);

    std::vector<Rows> batches;
    data::DataLoader pairs{rows, data::BatchSampler{data::Shuffle{rows.size()}, 2}};
    for (const auto& batch : pairs) batches.push_back(batch.get<0>());
    note("shuffled", concat<0>(batches));
    note("last batch", batches.back());
  }

  void tools() {
    note("recomputed",
         gradient_of([](const Rows& x) { return recompute([](const Rows& in) { return sin(in) * in; }, x); }));
    io::save_weights(files_.outputs + ".weights", net_.conv);
    io::TensorBoardLog(files_.outputs + ".log").scalar("loss", 0.1, 7);

    Profiler profiler;
    sin(sin(x_));
    profiler.stop();
    for (const ProfileRow& row : profiler.rows()) {
      if (row.operation == "sin") note("profiled calls", {static_cast<float>(row.calls)});
    }
    const NanCheck check;
    note("anomalies",
         {refuses([&] { gradient_of([](const Rows& x) { return sqrt(x * 0); }); }), refuses([&] { sqrt(x_ - 100); })});
  }

  const TwinFiles& files_;
  Rows x_;
  Tensor<Shape<dyn, dyn>, std::int64_t> ids_;
  PortedLayers net_;
  io::SafetensorsWriter out_;
};

inline void run_porting_table(const TwinFiles& files) { PortingTable(files).run(); }

}  // namespace sampan::test
