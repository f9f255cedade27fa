// Files and progress reports. Link sampan::io.
#pragma once

#include <sampan/io/atomic_file.hpp>
#include <sampan/io/checkpoint.hpp>
#include <sampan/io/checkpoint_folder.hpp>
#include <sampan/io/compare_layers.hpp>
#include <sampan/io/csv.hpp>
#include <sampan/io/data_efficiency.hpp>
#include <sampan/io/idx.hpp>
#include <sampan/io/line_reader.hpp>
#include <sampan/io/progress_bar.hpp>
#include <sampan/io/safetensors.hpp>
#include <sampan/io/tensorboard.hpp>
#include <sampan/io/weights.hpp>
