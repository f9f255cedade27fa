// Named tensors and text metadata in the safetensors format.
#pragma once

#include <sampan/io/safetensors_reader.hpp>
#include <sampan/io/safetensors_writer.hpp>
