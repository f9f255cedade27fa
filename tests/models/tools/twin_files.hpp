// The files of a task of twin_tool.
#pragma once

#include <sampan/io.hpp>
#include <string>

namespace sampan::test {

struct TwinFiles {
  std::string weights;
  std::string inputs;
  std::string outputs;

  template <AnyShape S, Element T = float>
  auto input(const char* name) const {
    return io::SafetensorsReader(inputs).read<S, T>(name);
  }
  void output(const AnyTensor auto& tensor) const {
    io::SafetensorsWriter writer;
    writer.add("output", tensor);
    writer.save(outputs);
  }
};

}  // namespace sampan::test
