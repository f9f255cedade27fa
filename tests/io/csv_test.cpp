#include <array>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <sampan/io/checkpoint.hpp>
#include <sampan/io/tables/csv.hpp>
#include <sampan/io/weights/weights.hpp>
#include <sampan/nn/linear.hpp>
#include <string>
#include <vector>

#include "support/files.hpp"
#include "support/kernel_check.hpp"
#include "support/memory_cap.hpp"

using namespace sampan;

namespace {

template <class T = float>
io::CsvTable<T> table_of(const std::string& content, const io::CsvOptions& options = {}) {
  const test::ScratchFolder folder;
  return io::read_csv<T>(folder.write("t.csv", content), options);
}

void check_table_refused(const std::string& content, const io::CsvOptions& options, const std::string& message) {
  CHECK_THROWS_WITH(table_of(content, options), ContainsSubstring(message));
}

std::string rows_repeated(const std::string& row, int times) {
  std::string rows;
  for (int i = 0; i < times; ++i) rows += row;
  return rows;
}

struct TreeClassifier {
  io::Categories categories;
  nn::Linear<1, 2> linear;
  SAMPAN_MEMBERS(categories, linear)
};

using Floats = std::vector<float>;
using Words = std::vector<std::string>;

}  // namespace

TEST_CASE("a CSV column of words is a class or a category") {
  const std::string trees = "soil,height,kind\nsand,5.5,elm\n?,6,ash\nclay,7,none\nsand,8,\"elm\"\n";
  const auto table = table_of(trees, {.targets = {"kind"}});
  CHECK(table.targets.to_vector() == Floats{1, 0, 2, 1});
  CHECK(table.features.to_vector() == Floats{2, 5.5, 0, 6, 1, 7, 2, 8});
  CHECK(table.categories["Kind"] == Words{"ash", "elm", "none"});
  CHECK(table.categories["soil"] == Words{"?", "clay", "sand"});
  CHECK(table.missing == 1);

  const test::ScratchFolder folder;
  const io::CsvStream stream(folder.write("a", trees), {.targets = {"kind"}, .one_hot = true});
  CHECK(stream.feature_names() == Words{"soil=?", "soil=clay", "soil=sand", "height"});
  CHECK(stream.open().next() == Floats{0, 0, 1, 5.5, 1});

  CHECK(table_of("zip\n20240101\n007\n", {.categories = {"zip"}}).categories["zip"] == Words{"007", "20240101"});
  CHECK(table_of("1,<=5K\n2,>5K\n", {.targets = {"2"}}).targets.to_vector() == Floats{0, 1});
  CHECK(table_of("p,x\ne,x\np,b\n").size() == 3);
  CHECK(table_of("x,y\n1,a\nbad,b\n", {.skip_bad_lines = true}).categories["y"] == Words{"a"});
  CHECK(table_of("y\na\nNA\n", {.targets = {"y"}, .missing = -1}).targets.to_vector() == Floats{0, -1});
  CHECK(table_of("y\nA\na\n", {.categories = {"y"}}).features.to_vector() == Floats{0, 1});
}

TEST_CASE("what only looks like a CSV category is refused") {
  for (const char* cell : {"$5", "€5", "5 kg", "2024-01-31", "USD 5", "inf"}) {
    check_table_refused(std::string("x,y\n1,") + cell, {},
                        "which is no number; list a column of classes in categories");
  }
  std::string people = "name,x\n";
  for (int row = 0; row < 20; ++row) people += "Ann" + std::to_string(row) + ",1\n";
  check_table_refused(people, {}, "column 'name' has 20 different texts in 20 rows");
  check_table_refused("x,y\n" + rows_repeated("1,unknown\n", 300) + "1,5\n", {},
                      "line 302: column 'y' has '5', a number");
  check_table_refused("y\nash\nAsh\n", {}, "line 3: column 'y' has both 'Ash' and 'ash'");
  check_table_refused("x,y\n1,a\n2,\n", {.targets = {"y"}, .missing = 0}, "line 3: column 'y' has '', a missing class");
  check_table_refused("name,2019\nElm,1\nFir,2\n", {}, "line 1: it has both words and numbers");
  check_table_refused("ash\nelm\nash\n", {}, "line 1: it comes again below");
  check_table_refused("n,x\na,1\nb,2\nTotal,3\n", {}, "line 4: the last row is a total");
}

TEST_CASE("two spellings of one CSV category never become two") {
  for (const auto& [one, other] :
       {std::pair("café", "cafe\u0301"), std::pair("Été", "été"), std::pair("ДА", "да"),
        std::pair("Việt", "vie\u0323\u0302t"), std::pair("ŁÓDŹ", "łódź"), std::pair("バス", "ハ\u3099ス"),
        std::pair("한", "\u1112\u1161\u11ab"), std::pair("a b", "a\u00a0 b")}) {
    INFO(one);
    const char* const cause = "only in letter case, spaces or the Unicode form";
    check_table_refused(detail::text("x,y\n1,", one, "\n2,", other), {}, cause);
    check_table_refused(detail::text("x,y\n1,", other),
                        {.known = io::Categories(io::Categories::Columns{{"y", {one}}})}, cause);
  }
  CHECK(table_of("x,y\n1,schon\n2,schön\n3,мой\n4,мои\n5,バス\n6,パス\n").categories["y"].size() == 6);
}

TEST_CASE("a second CSV file keeps the numbers of the first, and a class that is new is refused by name") {
  io::CsvOptions options{.targets = {"y"}};
  options.known = table_of("x,y\n1,ash\n2,elm\n", options).categories;
  CHECK(table_of("x,Y\n1,elm\n", options).targets.to_vector() == Floats{1});
  check_table_refused("x,y\n1,oak\n", options,
                      "line 2: column 'y' has 'oak', which training never saw; it saw 'ash', 'elm'");
  check_table_refused("x,y\n1,elm.\n", options,
                      "'elm.', which training never saw; it differs from 'elm' only in the full stop");
  check_table_refused("x,y\n1,Elm\n", options, "only in letter case");
  check_table_refused("x,y\ntall,elm\n", options, "column 'x' has 'tall', which is no number");
  options.aliases = {{"elm.", "elm"}};
  CHECK(table_of("x,y\n1,elm.\n", options).targets.to_vector() == Floats{1});
}

TEST_CASE("a second CSV file gives its features in the order of the first") {
  io::CsvOptions options{.targets = {"y"}};
  const io::Categories trained = table_of("a,b,B,y\n1,2,3,4\n", options).categories;
  const io::Categories reordered = table_of("a,B,y,c\n1,2,3,4\n", options).categories;
  CHECK_THAT(reordered.conflict_with(trained),
             ContainsSubstring("number 2 of the features is 'B' in the file, but 'c'"));
  options.known = io::Categories::from_json(trained.to_json());
  const auto table = table_of("B,y,b,A\n3,4,2,1\n", options);
  CHECK(table.features.to_vector() == Floats{1, 2, 3});
  CHECK(table.feature_names == Words{"A", "b", "B"});
  check_table_refused("c,b,B,y\n1,2,3,4\n", options, "training had the feature 'a', but this file has no such");
  check_table_refused("id,a,b,B,y\n0,1,2,3,4\n", options, "column 'id' was no feature in training");
  CHECK(table_of("1,2,3\n", {.known = trained}).features.to_vector() == Floats{1, 2, 3});

  const io::Categories soils = table_of("soil,x\nclay,1\nsand,2\n").categories;
  CHECK(table_of("x,soil\n7,sand\n", {.known = soils, .one_hot = true}).features.to_vector() == Floats{0, 1, 7});
}

TEST_CASE("a model keeps its categories in files of weights and in checkpoints") {
  const test::ScratchFolder folder;
  const TreeClassifier trained{table_of("y\nélm\nash\n").categories, {}};
  io::save_weights(folder / "weights", trained);
  io::save_checkpoint(folder / "checkpoint", trained);
  CHECK(io::SafetensorsReader(folder / "weights").metadata().at("state/categories.categories") ==
        R"({"columns":{"y":["ash","élm"]},"features":["y"],"format":1})");

  TreeClassifier other{table_of("y\nash\noak\n").categories, {}};
  const Floats before = other.linear.weight.to_vector();
  const auto conflict = ContainsSubstring("number 1 of column 'y' is 'élm' in the file, but 'oak' in the model");
  for (const char* name : {"weights", "checkpoint"}) {
    TreeClassifier fresh;
    io::load_weights(folder / name, fresh);
    CHECK(fresh.categories["y"] == Words{"ash", "élm"});
    CHECK(io::load_categories(folder / name) == trained.categories);
    CHECK_THROWS_WITH(io::load_weights(folder / name, other), conflict);
  }
  TreeClassifier resumed;
  io::load_checkpoint(folder / "checkpoint", resumed);
  CHECK(resumed.categories == trained.categories);
  CHECK_THROWS_WITH(io::load_checkpoint(folder / "checkpoint", other), conflict);
  CHECK(other.linear.weight.to_vector() == before);
  io::load_weights(folder / "weights", other, {.partial = true});
  CHECK(other.categories["y"] == Words{"ash", "oak"});

  io::save_weights(folder / "bare", trained.linear);
  CHECK_THROWS_WITH(io::load_categories(folder / "bare"), ContainsSubstring("it has no categories"));
  CHECK_THROWS_AS(io::Categories::from_json(R"({"format":1,"columns":{"y":["a","a"]}})"), IoError);
}

TEST_CASE("a whole number in a CSV file is exact or refused") {
  for (const char* id : {"20240101", "-16777217", "20240101.0", "\"20,240,101\"", "2.024010100000000000e+07"}) {
    INFO(id);
    const std::string content = std::string("account,y\n20240100,1.5\n") + id + ",0\n";
    check_table_refused(content, {.skip_bad_lines = true}, "line 3: column 'account' has");
    CHECK(std::fmod(std::abs(table_of<double>(content).features.to_vector()[2]), 2) == 1);
  }
  CHECK(table_of("x\n33554432\n3e10\n1.23457e+08\n20240101.5\n").size() == 4);
  CHECK(table_of<double>("x\n9007199254740994\n").features.item() == 9007199254740994.0);
  CHECK_THROWS_WITH(table_of<double>("x\n9007199254740993\n"), ContainsSubstring("a double would round"));
}

TEST_CASE("missing values in a CSV file are counted wherever they stand") {
  CHECK(table_of("y\n\"\"\n1.5\n\"\"\n2.5\n\"\"\n\n", {.missing = 0}).features.to_vector() ==
        Floats{0, 1.5, 0, 2.5, 0});
  for (const char* content : {"a,b\n,\n1,\n,\n,2\n\n,\n", "a\tb\n\t\n1\t\n\t\n\t2\n\t"}) {
    const auto table = table_of(content, {.missing = 9, .delimiter = content[1]});
    CHECK(table.features.to_vector() == Floats{9, 9, 1, 9, 9, 9, 9, 2, 9, 9});
    CHECK(table.missing == 8);
  }
  CHECK(table_of("1,\n2,\n3,4\n", {.missing = 9}).features.to_vector() == Floats{1, 9, 2, 9, 3, 4});
  check_table_refused("y\n1\n\"\"\n2\n", {}, "line 3: column 'y' has '', a missing value");
  check_table_refused("a,b\n1,2\n,\n3,4\n", {}, "line 3: the row is empty");
  check_table_refused("a,b\n1,2\n,\n,\n", {.missing = 0}, "line 3: the row is empty");
  check_table_refused("y\n1\n\n2\n", {.missing = 0}, "line 3: the row is empty");
  CHECK(table_of("a,b\n1,2\n,\n,\n3,4\n", {.skip_bad_lines = true}).skipped == 2);
  CHECK(table_of("a,b\n1,2\n,\n3,4\n", {.empty_rows = false}).size() == 2);
  CHECK(table_of("y\n1\n\n2\n", {.missing = 0, .empty_rows = true}).features.to_vector() == Floats{1, 0, 2});
}

TEST_CASE("a CSV number is the one that strtod gives, in any form") {
  test::Seeded seeded(11);
  std::string content = "a,b\n";
  std::vector<double> expected;
  for (int cell = 0; cell < 40000; ++cell) {
    std::array<char, 64> digits{};
    const double value = seeded.real(-1, 1) * std::pow(10.0, static_cast<double>(seeded.integer(-14, 13)));
    const auto format = seeded.integer(0, 1) == 0 ? std::chars_format::fixed : std::chars_format::scientific;
    std::to_chars(digits.data(), digits.data() + 63, value, format, static_cast<int>(seeded.integer(0, 20)));
    expected.push_back(std::strtod(digits.data(), nullptr));
    const std::string quote = seeded.integer(0, 9) == 0 ? "\"" : "";
    content.append(quote).append(digits.data()).append(quote) += cell % 2 == 0 ? ',' : '\n';
  }
  CHECK((table_of<double>(content).features.to_vector() == expected));
}

TEST_CASE("a CSV file is read in its encoding") {
  CHECK(table_of("x;y\n1;h\xe9ron\n", {.encoding = "CP1252"}).categories["y"] == Words{"héron"});
  check_table_refused("x;y\n1;h\xe9ron\n", {},
                      "line 2: '\\xe9ron' is not UTF-8; save the file as UTF-8, or set the option");
}

TEST_CASE("a CSV file past a limit is refused in little memory") {
  const test::ScratchFolder folder;
  const auto refused = [&](const std::string& content, const io::CsvOptions& options, const char* message) {
    INFO(message);
    const auto path = folder.write("t.csv", content);
    CHECK(test::is_refused_within(512, message, [&] { io::read_csv(path, options); }));
  };
  // As cells, these would take a GiB.
  refused(std::string(17 << 20, ','), {.delimiter = ','}, "line 1: a row can have 1000000 cells");
  refused("a,\"b\n" + rows_repeated(std::string(4000, 'c') + '\n', 1001), {.delimiter = ','},
          "line 1: a quote is opened here, and never closed");
  std::string essays = "y\n" + rows_repeated("z\n", 200);
  for (char letter = 'a'; letter < 'a' + 9; ++letter) essays += std::string(4 << 20, letter) + '\n';
  refused(essays, {.delimiter = ',', .header = true}, "a table can have 1000000 categories, of 32 MiB");
}
