// Named tensors and text metadata in the safetensors format.
#pragma once

#include <sampan/io/weights/safetensors_reader.hpp>
#include <sampan/io/weights/safetensors_writer.hpp>
