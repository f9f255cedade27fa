// The `cpp` blocks of the README and the docs of release 0.1.0, each in a namespace that is named after its page and its
// SHA-256. Only the includes and the structs have been moved to the top of their blocks.
#pragma once

#include <array>
#include <iostream>
#include <sampan/sampan.hpp>
#include <vector>
namespace givens::readme_md::block_a2962b93 {
// Learns the price of a flat from its area and its age.

int main() try {
  using namespace sampan;

  // Area in hundreds of square metres and age in decades; the price in hundreds of thousands.
  const std::vector<std::array<float, 2>> flats{{0.5, 1}, {0.8, 3}, {1.2, 0.5}, {0.6, 4}, {1.5, 2}, {1.0, 1.5}};
  const std::vector<float> prices{2.3, 2.8, 4.5, 2.0, 5.1, 3.7};
  const Tensor<Shape<dyn, 2>> x(flats);
  const Tensor<Shape<dyn, 1>> y(prices);

  nn::Linear<2, 1> line;
  optim::Optimizer opt{line, optim::Adam{.lr = 0.05}};
  for (int step = 0; step < 1000; ++step) opt.minimize(mse_loss(line(x), y));

  std::cout << "weights " << line.weight << "\nbias " << line.bias.item() << '\n';
  std::cout << "90 square metres, 20 years old: " << line(Tensor<Shape<2>>{0.9, 2}).item() << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
int run() {
return 0;
}
}

#include <sampan/vision/coco.hpp>
#include <sampan/vision/voc.hpp>
namespace givens::annotations_md::block_3b858c42 {
int run() {

const vision::Annotations train = vision::read_voc("data/cells", {.list = "trainval"});
const vision::Annotations test = vision::read_voc("data/cells", {.list = "test", .classes = train.classes});
const vision::Annotations coco = vision::read_coco("coco/annotations/instances_val2017.json");
for (const std::string& note : train.notes) std::cout << note << '\n';
return 0;
}
}

#include <sampan/vision/hold_out.hpp>
namespace givens::annotations_md::block_f51c450a {
int run() {

const auto [training, held_out] = vision::hold_out(vision::read_voc("photos"), 0.2, /*seed=*/0);
return 0;
}
}

#include <sampan/data/loader.hpp>
#include <sampan/vision/detection_dataset.hpp>
#include <sampan/vision/voc.hpp>
namespace givens::augmentation_md::block_0ac469e8 {
int run() {

vision::DetectionDataset dataset{vision::read_voc("photos"), vision::InputFormat{}, vision::Augmentation{}};
data::DataLoader loader{dataset, data::BatchSampler{data::Shuffle{dataset.size()}, 16}, {.workers = 1}};
for (auto [images, boxes, labels] : loader) {
  // images is [16, 300, 300, 3]; boxes and labels are Ragged, with a sequence for each image
}
return 0;
}
}

namespace givens::augmentation_md::block_d41d0086 {
int run() {
const vision::InputFormat format = vision::imagenet_format(224);  // red first, with ImageNet's means and deviations
const auto input = vision::to_input(vision::center_crop(vision::resize_shorter_side(image, 256), {224, 224}), format);
return 0;
}
}

namespace givens::checkpoints_md::block_9bceeb06 {
int run() {
io::save_checkpoint("run/last.safetensors", net, opt, loader);

// In another process: make the three as before, and then
io::load_checkpoint("run/last.safetensors", net, opt, loader);
return 0;
}
}

namespace givens::checkpoints_md::block_ed339763 {
int run() {
io::save_checkpoint(path, generator, critic, generator_opt, critic_opt);
io::save_checkpoint(path, io::named("generator", generator), io::named("critic", critic), generator_opt, critic_opt);
return 0;
}
}

namespace givens::checkpoints_md::block_f5d529d1 {
int run() {
io::load_checkpoint(path, net, opt, io::skip("loader"), io::skip("random"));  // To go on with other data
io::load_weights(path, net);                                                  // The weights alone
io::load_weights(path, critic, {.model = "critic"});                          // One of several models
return 0;
}
}

namespace givens::checkpoints_md::block_bea0431d {
int run() {
io::CheckpointFolder folder{"run", {.keep_last = 3, .keep_best = 1}};
const io::ResumeReport report = folder.resume(net, opt, loader);
for (const std::string& damage : report.damaged) std::cerr << damage << '\n';
std::int64_t step = report.loaded ? report.loaded->step : 0;

while (loader.epoch() < 10) {
  for (auto [x, y] : loader) {
    opt.minimize(cross_entropy(net(x), y));
    if (++step % 500 == 0) folder.save(step, net, opt, loader);
  }
  folder.save_scored(step, accuracy(net), net, opt, loader);
}
io::load_weights(folder.best()->path, net);
return 0;
}
}

namespace givens::checkpoints_md::block_8b690f5a {
int run() {
job.attach(net, opt);
dist::JobCheckpoints checkpoints{job, "run", {.keep_last = 3}};
const io::ResumeReport report = checkpoints.resume(net, opt, loader);
std::int64_t step = report.loaded ? report.loaded->step : 0;

while (loader.epoch() < 10) {
  for (const auto& batch : loader) {
    opt.minimize(net, batch, loss_of);
    if (++step % 500 == 0) checkpoints.save(step, net, opt, loader);
  }
}
checkpoints.save_last(step, net, opt, loader);
job.finish();
return 0;
}
}

namespace givens::checkpoints_md::block_b6f70fd8 {
struct EarlyStopping {
  static constexpr std::string_view checkpoint_name = "early_stopping";  // Optional

  void save_state(StateWriter& writer) const {
    writer.real("best", best);
    writer.tensor("history", history);
  }
  void load_state(StateReader& reader) {
    reader.tensor("history", history);
    reader.on_commit([this, saved = reader.real("best")] { best = saved; });
  }

  double best = 0;
  Tensor<Shape<10>> history = Tensor<Shape<10>>::zeros();
};
int run() {
return 0;
}
}

namespace givens::collectives_md::block_9435a154 {
int run() {
dist::MpiJob job{{.deadline = std::chrono::seconds(60), .bucket_bytes = 4 << 20}};
return 0;
}
}

#include <sampan/dist/synchronized_batch_norm.hpp>
namespace givens::collectives_md::block_583a4875 {
int run() {

dist::synchronize_batch_norm(net, job);  // on every rank
return 0;
}
}

namespace givens::curriculum_md::block_c14a7c56 {
int run() {
const data::CurriculumMetric length{.name = "length", .values = lengths, .admit = data::Admit::by_value,
                                    .min_difficulty = 8, .max_difficulty = 64,
                                    .pacing = data::LinearPacing{.total_steps = 1000, .granularity = 8}};
data::DataLoader loader{dataset, data::CurriculumSampler{dataset.size(), {length}, {.micro_batch = 32}, {rank, ranks}}};
return 0;
}
}

namespace givens::curriculum_md::block_b34a1882 {
int run() {
const io::DataEfficiency config = io::read_data_efficiency("ds_config.json", {.values = {{"seqlen", lengths}}});
data::CurriculumSampler sampler{dataset.size(), config.metrics, batching, {.rank = rank, .ranks = ranks, .seed = config.seed}};
return 0;
}
}

namespace givens::data_md::block_c5688c8f {
int run() {
data::TensorDataset dataset{images, labels};
data::DataLoader loader{dataset, data::BatchSampler{data::Shuffle{dataset.size()}, 64}, {.workers = 2}};

while (loader.epoch() < 10)
  for (auto [x, y] : loader) opt.minimize(cross_entropy(net(x), y));
return 0;
}
}

namespace givens::data_md::block_80f8ea7b {
int run() {
data::DataLoader loader{data::Mapped{io::TextLines{"corpus.txt.gz"}, parse},
                        data::StreamSampler{64, {.shuffle_buffer = 10000, .shard = data::Shard{rank, ranks}}},
                        {.workers = 2}};
return 0;
}
}

namespace givens::debugging_md::block_1e82560b {
int run() {
io::TensorBoardLog log("runs/first");  // then: tensorboard --logdir runs
log.scalar("loss/train", loss.item(), opt.steps());
log.histogram("hidden", net.hidden.weight, opt.steps());
log.image("sample", picture, opt.steps());  // [height, width, 1, 3 or 4]: bytes, or reals from 0 to 1
return 0;
}
}

namespace givens::debugging_md::block_5357b298 {
int run() {
Profiler profiler;
opt.minimize(cross_entropy(net(x), y));
profiler.stop();
std::cout << profiler.to_string();  // or rows()
return 0;
}
}

namespace givens::debugging_md::block_3bcb3a27 {
int run() {
const NanCheck check;
opt.minimize(cross_entropy(net(x), y));
// ValueError: log, operation 2 of this NanCheck, gave 1 NaN in [3]; input 0 is [3] and ranges from -2 to 8
return 0;
}
}

#include <sampan/vision/average_precision.hpp>
namespace givens::detection_metrics_md::block_269df9a8 {
int run() {

vision::AveragePrecision metric(std::ssize(test.classes), {.version = vision::ApVersion::eleven_point});
for (std::size_t i = 0; i < test.images.size(); ++i) metric.update(detections[i], test.images[i].objects);
const auto [mean, per_class] = metric.value();
return 0;
}
}

namespace givens::detection_ops_md::block_a84dcb5d {
int run() {
const std::vector<Size2d> grids{19, 10, 5, 3, 2, 1};  // the feature maps
const auto priors = vision::prior_boxes(vision::mobilenet_ssd_priors(), grids);  // [1917, 4]

opt.minimize(vision::ssd_loss(locations, scores, priors, boxes, labels));
const auto detections = vision::detection_output(locations, scores, priors);  // a list for each image
return 0;
}
}

namespace givens::detection_ops_md::block_26d84a17 {
int run() {
const auto levels = vision::fit_priors(annotations, grids);
const std::vector<double> covered = vision::prior_coverage(annotations, vision::prior_boxes(levels, grids));
return 0;
}
}

#include <sampan/models/detector.hpp>
namespace givens::detectors_md::block_862ff393 {
int run() {

const auto detector = models::Detector<>::load("model/best_model");  // or Detector<Cuda>; or from a span of bytes

for (const auto& found : detector.detect(jpeg_bytes))
  std::cout << found.name << ' ' << found.score << ' ' << found.box.xmin << ' ' << found.box.ymin << '\n';

// Your own pixels, without a copy: width, height, format, and the bytes of a row.
detector.detect({frame, 1280, 720, vision::PixelFormat::bgr, 3840}, {.score_threshold = 0.3});
return 0;
}
}

namespace givens::detectors_md::block_17442eff {
int run() {
const vision::Annotations voc = vision::read_voc("photos");
const models::DetectorSettings settings{.classes = voc.classes};
auto net = models::mobilenet_ssd(settings);
optim::Optimizer opt{net, optim::RmsProp{}, optim::L2Decay{5e-5}};
const vision::DetectionDataset samples(voc, settings.input, vision::Augmentation{});
data::DataLoader loader{samples, data::BatchSampler{data::Shuffle{samples.size()}, 16}, {.workers = 1}};

while (loader.epoch() < 30)
  for (auto [images, boxes, labels] : loader) opt.minimize(net.loss(images, boxes, labels));
models::save_detector("detector.safetensors", net, settings);
return 0;
}
}

namespace givens::detectors_md::block_a1ebb143 {
int run() {
const models::PretrainedSsd pretrained("mobilenetv1_100/model.safetensors");
models::DetectorSettings settings = pretrained.settings();
settings.classes = voc.classes;
auto net = models::mobilenet_ssd(settings);
for (const std::string& note : pretrained.load_into(net, settings)) std::cout << note << '\n';
return 0;
}
}

namespace givens::getting_started_md::block_0617fd35 {
struct Net {                      // a model is a struct that lists its parts
  nn::Linear<784, 256> hidden;
  nn::Linear<256, 10> out;
  SAMPAN_MEMBERS(hidden, out)

  auto operator()(const auto& x) const { return out(relu(hidden(x))); }
};
int run() {
Net net;
optim::Optimizer opt{net, optim::ClipByGlobalNorm{1.0}, optim::Adam{.lr = 1e-3}};

const data::TensorDataset samples{images, labels};  // [n, 784] floats and [n] integers
data::DataLoader loader{samples, data::BatchSampler{data::Shuffle{samples.size()}, 64}};
while (loader.epoch() < 10)
  for (auto [x, y] : loader) opt.minimize(cross_entropy(net(x), y));

io::save_weights("net.safetensors", net);
return 0;
}
}

#include <sampan/cuda.cuh>
namespace givens::gpu_md::block_be41a8d9 {
int run() {
using namespace sampan;

nn::Sequential net{nn::Linear<784, 256, Cuda>{}, nn::Relu{}, nn::Linear<256, 10, Cuda>{}};
optim::Optimizer opt{net, optim::Adam{}};
data::DataLoader loader{dataset, data::BatchSampler{data::Shuffle{dataset.size()}, 64}, {}, Cuda{}};

for (auto [x, y] : loader) opt.minimize(cross_entropy(net(x), y));
return 0;
}
}

namespace givens::gpu_md::block_08c90a09 {
int run() {
gpu::CapturedStep step{[&](const auto& x, const auto& y) {
  auto loss = cross_entropy(net(x), y);
  opt.minimize(loss);
  return loss;
}};
for (auto [x, y] : loader) step(x, y);
return 0;
}
}

#include <sampan/vision/draw.hpp>
#include <sampan/vision/image_io.hpp>
namespace givens::images_md::block_44c643b3 {
int run() {

vision::Image photo = vision::read_image("street.jpg");
const std::vector<std::string> names{"background", "dog"};
const std::vector<vision::Detection> found{{.box = {40, 60, 220, 300}, .label = 1, .score = 0.87}};
vision::draw_detections(photo, found, names);
vision::write_image("out/street.png", photo);
return 0;
}
}

namespace givens::images_md::block_c30a54a9 {
int run() {
vision::ImageView frame{pixels, 1280, 720, vision::PixelFormat::bgr, bytes_per_row};
return 0;
}
}

namespace givens::images_md::block_55cb89af {
int run() {
vision::ImageFolder train{"pets/train", transform};  // transform: Image -> tensor, called by several threads
vision::ImageFolder validation{"pets/val", transform, {.classes = train.classes()}};
data::DataLoader loader{train, data::BatchSampler{data::Shuffle{train.size()}, 32}, {.workers = 2}};
return 0;
}
}

#include <sampan/dist/mpi.hpp>
namespace givens::jobs_md::block_240a73a4 {
int run() {

dist::MpiJob job;                      // before the model and the optimizer
Net net;
optim::Optimizer opt{net, optim::ClipByGlobalNorm{1.0}, optim::Adam{}};
job.attach(net, opt);                  // every trainer now has rank 0's weights
const data::Distributed order{data::Shuffle{dataset.size()}, job.shard()};
data::DataLoader loader{dataset, data::BatchSampler{order, 64}};

for (const auto& batch : loader) {
  opt.minimize(net, batch, [](const auto& model, const auto& share) {
    const auto& [x, y] = share;
    return cross_entropy(model(x), y);
  });
}
job.finish();
return 0;
}
}

namespace givens::launching_md::block_1142cdd4 {
int run() {
dist::ServerSettings settings = dist::server_settings_from_environment();
settings.asynchronous = true;  // No variable sets this, or max_staleness.
return 0;
}
}

namespace givens::metrics_md::block_8487f451 {
int run() {
metrics::Accuracy accuracy;
for (const auto& batch : loader) {
  const auto& [x, y] = batch;
  accuracy.update(net(x), y, batch.fillers());
}
std::cout << accuracy.value();
return 0;
}
}

#include <sampan/dist/reduce.hpp>
namespace givens::metrics_md::block_d315a423 {
int run() {

const metrics::Auc total = dist::reduce(job, auc);  // on every trainer
return 0;
}
}

namespace givens::optimizers_md::block_d52acd73 {
int run() {
optim::Optimizer opt{net, optim::AdamW{.lr = 3e-4}, optim::ClipByGlobalNorm{1.0}, optim::Ema{}};

opt.minimize(loss);              // or:
opt.backward(loss); opt.step();  // or:
opt.minimize(net, batch, [](const auto& model, const auto& batch) {
  auto [x, y] = batch;
  return cross_entropy(model(x), y);
});
return 0;
}
}

namespace givens::optimizers_md::block_922bb05b {
int run() {
{
  const auto scope = opt.averaged();  // with two averagers: opt.averaged<optim::Ema>()
  evaluate(net);
  io::save_weights("averaged.safetensors", net);
}  // the live weights are back, also after an exception
return 0;
}
}

namespace givens::optimizers_md::block_7e23c994 {
int run() {
opt.set_group("backbone.*", {.lr_factor = 0.1});
opt.set_group([](const std::string& name, const Dims& dims) { return dims.rank() == 1; }, {.weight_decay = 0});
opt.set_group("head.*", {.exclude = {optim::Ema::name, optim::ClipByGlobalNorm::name}});
return 0;
}
}

namespace givens::optimizers_md::block_da62008f {
struct Lion {
  static constexpr optim::Stage stage = optim::Stage::rule;
  static constexpr std::string_view name = "lion";
  static constexpr std::array state{"moment"};

  double lr = 1e-4;
  double beta1 = 0.9;
  double beta2 = 0.99;

  template <class L>
  SAMPAN_HD void update(const optim::Step& step, L& value, L& gradient, L& moment) const {
    const L blend = beta1 * moment + (1 - beta1) * gradient;
    value -= step.lr * where(blend > L(0), L(1), where(blend < L(0), L(-1), L(0)));
    moment = beta2 * moment + (1 - beta2) * gradient;
  }
};
int run() {
return 0;
}
}

#include <sampan/dist/pserver.hpp>
namespace givens::parameter_servers_md::block_85ee0b03 {
int run() {

const dist::ServerSettings settings = dist::server_settings_from_environment();
const optim::ClipByGlobalNorm clip{1.0};
const optim::Adam adam{.lr = 0.001};
if (settings.role == dist::Role::server) {
  dist::serve(settings, clip, adam);  // until the trainers have left
  return 0;
}

dist::ServerJob job{settings};
Net net = job.build([] { return Net{}; });  // its embedding tables exist only on the servers
optim::Optimizer opt{net, clip, adam};
job.attach(net, opt);
// The loop
job.finish();
return 0;
}
}

#include <sampan/dist/pipeline.hpp>
namespace givens::pipelines_md::block_6fd9df9a {
int run() {

const data::Batching batching{.micro_batch = 8, .accumulation_steps = 4, .pipeline_stages = 2};
dist::Pipeline net{nn::Sequential{Front{}, Back{}}, {.micro_batches = batching.accumulation_steps}};
optim::Optimizer opt{net, optim::ClipByGlobalNorm{1.0}, optim::Adam{}};
data::DataLoader loader{dataset, data::BatchSampler{data::Shuffle{dataset.size()}, batching}};

for (const auto& batch : loader) {
  opt.minimize(net, batch, [](const auto& model, const auto& share) {
    const auto& [x, y] = share;
    return cross_entropy(model(x), y);
  });
}
return 0;
}
}

namespace givens::pipelines_md::block_0987be7d {
int run() {
const auto block_on = [](Cuda device) {
  const gpu::Scope scope(device);
  return Block<Cuda>{};
};
dist::Pipeline net{nn::Sequential{Tables<Cpu>{}, block_on(Cuda{0}), block_on(Cuda{1})},
                   {.micro_batches = 8}, Cpu{}, Cuda{0}, Cuda{1}};
return 0;
}
}

#include <sampan/dist/mpi_pipeline.hpp>
namespace givens::pipelines_md::block_f9b305e3 {
int run() {

dist::MpiPipelineJob job{2};  // stages
dist::MpiPipeline net{job, {.micro_batches = 4}, [] { return Front{}; }, [] { return Back{}; }};
optim::Optimizer opt{net, optim::ClipByGlobalNorm{1.0}, optim::Adam{}};
job.attach(net, opt);
const data::Distributed order{data::Shuffle{dataset.size()}, job.shard()};
data::DataLoader loader{dataset, data::BatchSampler{order, batching}};
// The same loop
job.finish();
return 0;
}
}

namespace givens::pipelines_md::block_d35f7210 {
int run() {
dist::JobCheckpoints checkpoints{job, "run"};  // <sampan/dist/job_checkpoints.hpp>
checkpoints.resume(net, opt, loader);          // after attach
checkpoints.save(opt.steps(), net, opt, loader);
return 0;
}
}

namespace givens::privacy_md::block_c2fd6c5d {
int run() {
data::DataLoader loader{dataset, data::PoissonSampler{dataset.size(), 256}};
optim::Optimizer opt{net, optim::Dpsgd{.max_norm = 1, .noise_multiplier = 1.1}, optim::Sgd{.lr = 0.1}};

for (const auto& batch : loader) {
  opt.minimize(net, batch, [](const auto& model, const auto& examples) {
    auto [x, y] = examples;
    return cross_entropy(model(x), y);
  });
}
std::cout << "epsilon " << opt.epsilon(1e-5) << '\n';
return 0;
}
}

namespace givens::privacy_md::block_a20a7aeb {
int run() {
optim::RdpAccountant plan;
plan.add(256.0 / 60000, 1.1, 10000);  // q, the noise multiplier, steps
plan.epsilon(1e-5);
return 0;
}
}

namespace givens::recompute_md::block_19a2d107 {
int run() {
std::vector<nn::Recompute<Block>> blocks(32);          // a module that always recomputes
for (const auto& block : blocks) x = block(x);

y = recompute(block, x);                               // one call of any module
y = recompute([&](const auto& a, const auto& mask) { return attend(a, mask); }, x, mask);
return 0;
}
}

namespace givens::recompute_md::block_aff64bf6 {
int run() {
if (!recomputing()) running_mean.assign(0.9 * running_mean + 0.1 * mean<0>(x.detach()));
return 0;
}
}

namespace givens::replicas_md::block_9db896c3 {
int run() {
dist::Replicas net{Net{}, dist::replicas_from_environment()};  // or {Net<Cuda>{}, std::vector{Cuda{0}, Cuda{1}}}
optim::Optimizer opt{net, optim::Adam{}};
data::DataLoader loader{dataset, data::BatchSampler{data::Shuffle{dataset.size()}, 64}, {.workers = 2}};

for (const auto& batch : loader) {
  opt.minimize(net, batch, [](const auto& model, const auto& share) {
    const auto& [x, y] = share;
    return cross_entropy(model(x), y);
  });
}
return 0;
}
}

#include <sampan/models/resnet.hpp>
namespace givens::resnet_md::block_be5ba32c {
int run() {

models::ResNet18 resnet;  // 1,000 classes
io::load_weights("resnet18.a1_in1k/model.safetensors", resnet);
nn::prepare_for_inference(resnet);
const auto logits = resnet(unsqueeze<0>(vision::to_input(image, vision::imagenet_format())));
return 0;
}
}

namespace givens::schedules_md::block_9fd2cb0a {
int run() {
optim::Optimizer opt{net, optim::AdamW{.lr = 3e-4}};
opt.set_schedule(optim::Warmup{100, optim::Cosine{.steps = 900, .floor = 0.1}});
return 0;
}
}

namespace givens::schedules_md::block_30c125c2 {
int run() {
opt.set_schedule(optim::OnPlateau{.mode = optim::OnPlateau::Mode::max, .gamma = 0.5, .patience = 2});
opt.observe(accuracy);  // after each evaluation
return 0;
}
}

namespace givens::schedules_md::block_5022be93 {
int run() {
opt.set_schedule(optim::Warmup{4000, [](std::int64_t step) { return std::sqrt(4000.0 / (4000 + step)); }});
return 0;
}
}

namespace givens::sequences_md::block_2b03479f {
int run() {
const RaggedIds<> texts{{4, 9, 2}, {7}, {}};
nn::Embedding<1000, 32> embedding;
nn::BiLstm<32, 64> lstm({.layers = 2});
const auto [output, last, state] = lstm(embedding(texts));  // last is [3, 128]
return 0;
}
}

#include <sampan/models/matcher.hpp>  // link sampan::text
namespace givens::simnet_md::block_a339ba42 {
int run() {

const auto matcher = sampan::models::Matcher<>::load("models/bow/9");
for (const auto [index, score] : matcher.rank("fix cheap car", titles)) std::cout << score << ' ' << titles[index] << '\n';
const auto vectors = matcher.vectors(titles);  // [titles, width]
return 0;
}
}

namespace givens::tensors_md::block_786a335c {
int run() {
Tensor<Shape<2, 3>> a{{1, 2, 3}, {4, 5, 6}};
Tensor<Shape<dyn, 3>> b(values);               // any container, flat or nested; one dyn is inferred
Tensor<Shape<dyn, dyn>> c(pointer, {rows, 3}); // copies
auto d = Tensor<Shape<dyn, 3>>::borrow(pointer, {rows, 3});  // does not copy
auto e = Tensor<Shape<dyn, 3>>::randn({64, 3});              // also zeros, ones, full, rand

std::cout << a << ' ' << a.at(1, 2) << ' ' << sum(a).item() << ' ' << a.extent<0>();
std::vector<float> flat = a.to_vector();
return 0;
}
}

namespace givens::tensors_md::block_1725727d {
int run() {
x.set_requires_grad();  // parameters need no such call
sum(x * x).backward();
std::cout << x.grad();
return 0;
}
}

namespace givens::tensors_md::block_dab62b9e {
struct Cube {
  template <class L> SAMPAN_HD L operator()(const L& x) const { return x * x * x; }
  template <class L> SAMPAN_HD L backward(const L& x, const L& dy) const { return 3 * x * x * dy; }
};
int run() {
auto y = elementwise(Cube{}, x);
return 0;
}
}

namespace givens::tensors_md::block_97c62901 {
struct SquareTimes {
  auto forward(const auto& a, const auto& b) const { return a * a * b; }
  auto backward(const auto& dy, const auto& y, const auto& a, const auto& b) const {
    return std::tuple{dy * 2 * a * b, dy * a * a};
  }
};
int run() {
auto check = check_gradients([&] { return custom_op(SquareTimes{}, a, b); }, a, b);  // a and b hold doubles
if (!check) std::cerr << check.message;
return 0;
}
}

#include <sampan/io/dlpack.hpp>  // needs only <dlpack/dlpack.h>, 0.6 or later (libdlpack-dev)
namespace givens::tensors_md::block_da0fae7b {
int run() {

DLManagedTensor* lent = io::to_dlpack(x);                // the receiver calls its deleter
const auto same = io::from_dlpack<Shape<dyn, dyn>>(lent);  // calls it when the last view is gone
return 0;
}
}

namespace givens::text_files_md::block_78bf6272 {
int run() {
const auto table = io::read_csv("flats.csv", {.targets = {"price"}, .ignore = {"street"}});
net.standardizer.fit(table.features);
data::DataLoader loader{table, data::BatchSampler{data::Shuffle{table.size()}, 32}};
return 0;
}
}

namespace givens::text_files_md::block_e90cea48 {
int run() {
const text::PairFileOptions triples{.kind = text::PairKind::triples};
const text::Vocabulary vocabulary = text::build_vocabulary("train.tsv", triples, {.min_count = 2});
const text::PairDataset dataset("train.tsv", vocabulary, triples);  // or text::PairStream
return 0;
}
}

namespace givens::training_md::block_9ba98a10 {
struct Net {
  nn::Linear<784, 256> hidden;
  nn::Linear<256, 10> out;
  SAMPAN_MEMBERS(hidden, out)

  auto operator()(const auto& x) const { return out(relu(hidden(x))); }
};
int run() {
return 0;
}
}

namespace givens::training_md::block_1ee06dd9 {
int run() {
nn::Sequential net{nn::Conv2d<1, 32, Window{.size = 3, .padding = 1}>({.bias = false}), nn::BatchNorm<32>{}, nn::Relu{},
                   nn::MaxPool2d<2>{}, nn::Flatten{}, nn::Linear<6272, 10>{}};
return 0;
}
}

namespace givens::training_md::block_5cb30daa {
int run() {
optim::Optimizer opt{net, optim::Adam{.lr = 1e-3}};
for (auto [x, y] : loader) opt.minimize(cross_entropy(net(x), y));
return 0;
}
}

namespace givens::transformers_md::block_a0539fa7 {
int run() {
const auto plain = attention(query, key, value, {.causal = true});  // each [batch, heads, length, features]
const auto masked = attention(query, key, value, visible);          // bool; broadcast to [batch, heads, queries, keys]
return 0;
}
}

namespace givens::transformers_md::block_d42f7016 {
int run() {
nn::Embedding<1000, 64> table;
nn::ModuleList<nn::TransformerBlock<64, 4, 256>> blocks(depth, nn::TransformerOptions{.dropout = 0.1});
const auto encoded = blocks(table(to_padded(texts)), item_mask(texts));
return 0;
}
}

#include <sampan/models/gpt2_weights.hpp>
namespace givens::transformers_md::block_691bdbfb {
int run() {

models::Gpt gpt(models::gpt2_options(6));  // distilbert/distilgpt2; GPT-2 has 12 layers
io::load_weights("distilgpt2/model.safetensors", gpt, {.map = models::gpt2_weight_map()});
nn::eval(gpt);
const std::vector<std::int64_t> next = gpt.generate(prompt, 20, {.temperature = 0.8, .top_k = 40});
return 0;
}
}

namespace givens::weights_md::block_31099813 {
int run() {
io::save_weights("run/net.safetensors", net);  // A third argument adds metadata: {{"epoch", "3"}}
io::load_weights("run/net.safetensors", net);

std::vector<std::byte> bytes = io::weights_to_bytes(net);
io::load_weights(bytes, net);  // Any std::span<const std::byte>, or a SafetensorsReader
return 0;
}
}

namespace givens::weights_md::block_e7c8cae0 {
int run() {
const io::LoadReport report = io::load_weights("backbone.safetensors", net, {.partial = true});
std::cerr << report.to_string();  // Or look at loaded, missing, unexpected and mismatched
return 0;
}
}

namespace givens::weights_md::block_64d56dd5 {
int run() {
const auto map = io::WeightMap{}
                     .rename("transformer.h.*.ln_1.*", "blocks.*.norm1.*")
                     .ignore("*.attn.bias")
                     .transpose("*.c_fc.weight")
                     .split("*.gate_up.weight", 0, {"*.gate.weight", "*.up.weight"})
                     .join({"*.query.weight", "*.key.weight", "*.value.weight"}, 0, "*.in_proj_weight");
std::cerr << io::load_weights("model.safetensors", net, {.partial = true, .map = map}).to_string();
return 0;
}
}

namespace givens::weights_md::block_8eb55b53 {
int run() {
nn::eval(net);
std::cout << io::compare_layers("outputs.safetensors", net, [&] { return net(x); }).to_string();
// 'layer2.1.conv2' is the first layer that differs, by 1.3 of its largest value; the one before it is 'layer2.1.bn1'
return 0;
}
}

namespace givens::weights_md::block_1e8f0569 {
int run() {
io::SafetensorsWriter writer;
writer.add("logits", logits);  // Keeps a handle, not a copy
writer.set_metadata("split", "test");
writer.save("out.safetensors");  // Or to_bytes(), or write(sink) to get the bytes in pieces

const io::SafetensorsReader reader("out.safetensors");  // Reads only the header
for (const io::TensorInfo& info : reader.tensors()) std::cout << info.name << ' ' << info.dims.to_string() << '\n';
const auto again = reader.read<Shape<dyn, 10>, float>("logits");
return 0;
}
}

namespace givens::weights_md::block_d99dfe54 {
int run() {
const auto images = io::read_idx<Shape<dyn, 28, 28>>("train-images-idx3-ubyte.gz");  // std::uint8_t
const auto labels = io::read_idx<Shape<dyn>, std::int64_t>("train-labels-idx1-ubyte");
return 0;
}
}
