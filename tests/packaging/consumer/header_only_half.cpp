#include "halves.hpp"

namespace header_only {

sampan::Loss<> loss_of(const Line& line, const Rows& x) { return mse_loss(line(x), sum<1>(x, sampan::keep_axes)); }
void save(const std::filesystem::path& path, const Line& line) { sampan::io::save_weights(path, line); }
bool records_gradients() { return sampan::grad_enabled(); }
int threads() { return sampan::num_threads(); }

}  // namespace header_only
