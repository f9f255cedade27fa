// What the docs' code takes for granted. A page's own namespace can give a name another meaning.
#pragma once

#include <iostream>
#include <sampan/cuda.cuh>
#include <sampan/dist/job_checkpoints.hpp>
#include <sampan/dist/mpi.hpp>
#include <sampan/io.hpp>
#include <sampan/models/mobilenet_ssd.hpp>
#include <sampan/models/pretrained_ssd.hpp>
#include <sampan/sampan.hpp>
#include <sampan/text.hpp>
#include <sampan/vision.hpp>

namespace givens {

using namespace sampan;
using Matrix = Tensor<Shape<dyn, dyn>>;
using Labels = Tensor<Shape<dyn>, std::int64_t>;
using Dataset = data::TensorDataset<Matrix, Labels>;

template <class Device = Cpu>
struct Block {
  nn::Linear<8, 8, Device> hidden;
  nn::Standardizer<8, Device> standardizer;
  SAMPAN_MEMBERS(hidden, standardizer)

  auto operator()(const auto& x) const { return hidden(x); }
};
template <class Device>
using Tables = Block<Device>;
using Net = Block<>;
using Front = Block<>;
using Back = Block<>;
using Optimizer = optim::Optimizer<optim::Adam, optim::Ema>;
template <class... Extras>
using LoaderOf =
    decltype(data::DataLoader{std::declval<Dataset&>(), data::BatchSampler{data::Shuffle{1}, 1}, {}, Extras{}...});

extern Net net, generator, critic;
extern Optimizer opt, generator_opt, critic_opt;
extern Dataset dataset;
extern LoaderOf<> loader;
extern decltype(*loader.begin())& batch;
extern Matrix x, images, logits;
extern Labels y, labels;
extern Loss<> loss;
extern dist::Job& job;
extern data::Batching batching;
extern metrics::Auc auc;
extern Index rank, ranks, rows, depth, bytes_per_row;
extern std::filesystem::path path;
extern std::vector<float> values;
extern std::vector<double> lengths;
extern float* pointer;
extern Tensor<Shape<dyn, dyn, 3>> picture;
extern vision::Image image;
extern vision::Annotations annotations, test, voc;
extern std::vector<std::vector<vision::Detection>> detections;
extern std::vector<Size2d> grids;
extern std::vector<std::byte> jpeg_bytes;
extern std::uint8_t *pixels, *frame;
extern std::vector<std::string> titles;

double accuracy(const Net& model);
void evaluate(const Net& model);
Tensor<Shape<dyn, dyn, 3>> transform(const vision::Image& photo);
std::pair<float, int> parse(const std::string& line);
inline constexpr auto loss_of = [](const auto& model, const auto& share) {
  const auto& [inputs, targets] = share;
  return cross_entropy(model(inputs), targets);
};

namespace detection_ops_md {
extern Tensor<Shape<dyn, dyn, dyn>> locations, scores;
extern Ragged<Shape<4>> boxes;
extern RaggedIds<> labels;
}  // namespace detection_ops_md

namespace gpu_md {
extern Block<Cuda> net;
extern LoaderOf<Cuda> loader;
}  // namespace gpu_md

namespace recompute_md {
using Block = Net;
extern Block block;
extern Matrix y, mask;
extern Buffer<Shape<dyn>> running_mean;
Matrix attend(const Matrix& queries, const Matrix& visible);
}  // namespace recompute_md

namespace schedules_md {
extern double accuracy;
}

namespace tensors_md {
extern Tensor<Shape<3>, double> a, b;
}

namespace transformers_md {
extern Tensor<Shape<dyn, dyn, dyn, dyn>> query, key, value;
extern Tensor<Shape<dyn, dyn>, bool> visible;
extern RaggedIds<> texts;
extern std::vector<std::int64_t> prompt;
}  // namespace transformers_md

}  // namespace givens
