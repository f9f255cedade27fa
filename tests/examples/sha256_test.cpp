#include "common/sha256.hpp"

#include <string>

#include "support/catch.hpp"

TEST_CASE("Sha256 agrees with sha256sum around the ends of blocks") {
  const auto of_letters = [](std::size_t count) {
    examples::Sha256 hash;
    hash.add(std::string(count / 2, '\xe9'));
    hash.add(std::string(count - count / 2, '\xe9'));
    return hash.hex();
  };
  CHECK(of_letters(0) == "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855");
  CHECK(of_letters(55) == "4360c08f65b8587805be341bb5578175f084778be8516ca7d454bb777c392817");
  CHECK(of_letters(56) == "122c3722de62b26d87b9c9052858242407aa9bf046f765b4f068b91aac77810d");
  CHECK(of_letters(64) == "c474a957abb73dee49898fdd83f1c6bbee90ea6044f30087a106653afd613297");
  CHECK(of_letters(1000) == "806d004c8140cb97eaa531c35d41c7209641b75e93d04813e7d256c28ef946ca");
}
