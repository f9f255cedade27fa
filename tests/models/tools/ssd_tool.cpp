// ssd_tool FOLDER: the loss and the gradients of MobileNet-SSD, for ssd_twin_test.py, in float and in double.
#include <filesystem>
#include <iostream>
#include <sampan/io/weights/weights.hpp>
#include <sampan/models/mobilenet_ssd.hpp>
#include <string>

namespace {

using namespace sampan;

template <class T>
void differentiate(const std::filesystem::path& folder, const std::string& result) {
  auto net = models::mobilenet_ssd<Cpu, T>(21);
  io::load_weights(folder / "weights", net);
  const io::SafetensorsReader batch(folder / "batch");
  const Lengths counts(batch.read<Shape<dyn>, std::int64_t>("counts").to_vector());
  const auto loss =
      net.loss(batch.read<Shape<dyn, dyn, dyn, 3>, T>("images"), Ragged(batch.read<Shape<dyn, 4>>("boxes"), counts),
               Ragged(batch.read<Shape<dyn>, std::int64_t>("labels"), counts));
  loss.backward();
  io::SafetensorsWriter writer;
  writer.add("loss", loss.detach());
  for_each_parameter(net, [&](const std::string& name, const auto& parameter) { writer.add(name, parameter.grad()); });
  for_each_buffer(net, [&](const std::string& name, const auto& buffer) { writer.add(name, buffer); });
  writer.save(folder / result);
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc != 2) throw ValueError("usage: ssd_tool FOLDER");
    differentiate<float>(argv[1], "float");
    differentiate<double>(argv[1], "double");
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
