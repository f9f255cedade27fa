// Files and progress reports. Link sampan::io.
#pragma once
#include <sampan/core/begin_header.inc>

#include <sampan/debug/compare_layers.hpp>
#include <sampan/io/checkpoint.hpp>
#include <sampan/io/checkpoint/fixed_settings.hpp>
#include <sampan/io/checkpoint/folder.hpp>
#include <sampan/io/checkpoint/stop_signals.hpp>
#include <sampan/io/checkpoint/weights_checksum.hpp>
#include <sampan/io/files/atomic_file.hpp>
#include <sampan/io/files/line_reader.hpp>
#include <sampan/io/logs/escape.hpp>
#include <sampan/io/logs/metrics_log.hpp>
#include <sampan/io/logs/progress_bar.hpp>
#include <sampan/io/logs/tensorboard.hpp>
#include <sampan/io/run_output.hpp>
#include <sampan/io/tables/csv.hpp>
#include <sampan/io/tables/data_efficiency.hpp>
#include <sampan/io/tables/idx.hpp>
#include <sampan/io/weights/safetensors.hpp>
#include <sampan/io/weights/weights.hpp>

#include <sampan/core/end_header.inc>
