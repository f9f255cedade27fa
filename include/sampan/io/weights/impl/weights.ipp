// The bodies of io/weights/weights.hpp.
#pragma once

#include <sampan/io/weights/weights.hpp>

namespace sampan::detail {

SAMPAN_BODY io::SafetensorsWriter weights_writer(const std::vector<StateEntry>& entries, const io::Metadata& metadata) {
  io::SafetensorsWriter writer;
  // Hugging Face's loaders look for this to tell that the layouts are PyTorch's.
  writer.set_metadata("format", "pt");
  for (const auto& [key, value] : metadata) writer.set_metadata(key, value);
  for (const StateEntry& entry : entries) WriterAccess::add(writer, entry.name, entry.array, entry.file_axes, true);
  return writer;
}

SAMPAN_BODY std::string find_weights(const io::SafetensorsReader& reader, const std::string& model) {
  if (model.empty() && !checkpoint::is_checkpoint(reader.metadata())) return {};
  const checkpoint::File file(reader);
  const std::vector<std::string>& models = file.models();
  if (models.empty()) file.refuse("the checkpoint holds no model, only ", checkpoint::listed(file.names()));
  if (model.empty() ? models.size() > 1 : std::find(models.begin(), models.end(), model) == models.end()) {
    file.refuse("the checkpoint's models are ", checkpoint::listed(models), "; choose one, as with {.model = \"",
                models.front(), "\"}");
  }
  std::string prefix = (model.empty() ? models.front() : model) + '/';
  file.verify(prefix);
  return prefix;
}

SAMPAN_BODY io::LoadReport load_state(const io::SafetensorsReader& reader, std::vector<StateEntry> entries,
                                      const io::LoadOptions& options) {
  const LoadPlan plan(reader, std::move(entries), find_weights(reader, options.model), options.map);
  const io::LoadReport& report = plan.report();
  if (!report.complete() && (!options.partial || report.loaded.empty())) {
    const ByteSource& file = ReaderAccess::source(reader);
    const bool is_shard = !report.missing.empty() && wildcards_of("*-0*-of-0*.safetensors", file.name());
    file.refuse("the weights do not fit the model, which is unchanged:\n", report,
                is_shard                ? "This is one of several shards; give their model.safetensors.index.json."
                : report.loaded.empty() ? "No tensor matches."
                                        : "To load only the tensors that match, pass {.partial = true}.");
  }
  plan.apply();
  return report;
}

}  // namespace sampan::detail

namespace sampan::io {

SAMPAN_BODY Categories load_categories(const std::filesystem::path& path, const std::string& model) {
  const SafetensorsReader file(path);
  const auto saved = detail::saved_categories(file, detail::find_weights(file, model));
  if (saved.size() == 1) return saved.begin()->second;
  detail::ReaderAccess::source(file).refuse(
      saved.empty() ? "it has no categories; before saving, give the model an io::Categories in SAMPAN_MEMBERS"
                    : "it has several sets of categories; load the weights into a model with those members");
}

}  // namespace sampan::io
