#include <zlib.h>

#include <cmath>
#include <fstream>
#include <sampan/data/curriculum_sampler.hpp>
#include <sampan/data/loader.hpp>
#include <sampan/io/tables/csv.hpp>
#include <sampan/io/tables/data_efficiency.hpp>
#include <string>
#include <vector>

#include "support/files.hpp"
#include "support/kernel_check.hpp"
#include "support/saved_forms.hpp"

using namespace sampan;

namespace {

std::vector<std::string> lines_of(const std::filesystem::path& path, const std::string& encoding = {}) {
  std::vector<std::string> lines;
  for (io::LineReader reader(path, encoding); const auto line = reader.next();) lines.emplace_back(*line);
  return lines;
}

/// The features, and then the targets.
std::vector<double> csv_values(const std::string& content, const io::CsvOptions& options = {}) {
  const test::ScratchFolder folder;
  const auto table = io::read_csv<double>(folder.write("données 1.csv", content), options);
  std::vector<double> values = table.features.to_vector();
  for (const double target : table.targets.to_vector()) values.push_back(target);
  return values;
}

const std::string deepspeed_config = R"({"train_batch_size": 8, "data_efficiency": {"enabled": true, "seed": 7,
  "data_sampling": {"enabled": true, "num_epochs": 3, "curriculum_learning": {"enabled": true, "curriculum_metrics": {
    "length": {"difficulty_type": "value", "clustering_type": "single_cluster", "min_difficulty": 8, "max_difficulty": 64,
      "schedule_type": "fixed_root", "schedule_config": {"total_curriculum_step": 100, "difficulty_step": 8, "root_degree": 2}},
    "rarity": {"index_to_sample_path": "unread", "difficulty_type": "percentile", "clustering_type": "schedule_based",
      "min_difficulty": 1, "max_difficulty": 4, "schedule_type": "fixed_discrete",
      "schedule_config": {"difficulty": [1, 4], "max_step": [30]}}}}}}} // a note
)";

io::DataEfficiency read_deepspeed(const std::string& content) {
  const test::ScratchFolder folder;
  return io::read_data_efficiency(folder.write("ds.json", content), {{{"rarity", {3, 0, 2, 1}}}});
}

}  // namespace

TEST_CASE("lines are the same in every encoding, wherever the blocks of the file end") {
  const test::ScratchFolder folder;
  test::Seeded seeded(3);
  std::vector<std::string> expected;
  std::string narrow;
  std::u16string wide;
  for (int line = 0; line < 30000; ++line) {
    const auto letters = static_cast<std::size_t>(seeded.integer(0, 3));
    expected.push_back(std::string(letters, 'a') + "é日😀");
    narrow += expected.back() + "\r\n";
    wide += std::u16string(letters, u'a') + u"é日😀\r\n";
  }
  CHECK((lines_of(folder.write("a", narrow)) == expected));
  CHECK((lines_of(folder.write("a", test::as_utf16(wide, false))) == expected));
  CHECK((lines_of(folder.write("a", test::as_utf16(wide, true))) == expected));
  gzFile packed = gzopen((folder / "a.gz").string().c_str(), "wb1");
  gzputs(packed, narrow.c_str());
  gzclose(packed);
  CHECK((lines_of(folder / "a.gz") == expected));
  CHECK(lines_of(folder.write("a", std::string(65535, 'x') + "\r\n\ny")).size() == 3);

  CHECK(lines_of(folder.write("a", std::string("\xff\xfe\0\0\xe9\0\0\0\0\xf6\1\0", 12))).back() == "é😀");
  CHECK_THROWS_WITH(lines_of(folder.write("a", test::as_utf16(u"x\ny", false).substr(2))),
                    ContainsSubstring("line 1: it has a zero byte"));
  CHECK_THROWS_WITH(lines_of(folder.write("a", test::as_utf16(u"x\n😀", false).substr(0, 8))),
                    ContainsSubstring("line 2: its UTF-16"));
  CHECK_THROWS_WITH(lines_of(folder / "absent"), ContainsSubstring("absent: cannot open it"));
}

TEST_CASE("text is read in the encoding that is stated, or refused with its line") {
  const test::ScratchFolder folder;
  using Lines = std::vector<std::string>;
  const auto western = folder.write("a", std::string(70000, '\n') + "5 \x80\r\nh\xe9ron");
  CHECK(lines_of(western, "CP1252").back() == "héron");
  CHECK_THROWS_WITH(lines_of(western), ContainsSubstring("a: line 70001: '\\x80' is not UTF-8; save the file as"));
  CHECK_THROWS_WITH(lines_of(western, "ASCII"), ContainsSubstring("is not ASCII; save the file as UTF-8, or set"));
  CHECK_THROWS_WITH(lines_of(western, "Klingon"), ContainsSubstring("knows no encoding 'Klingon'"));
  // The end of the first block divides the character.
  const std::string filler(65535, 'x');
  CHECK((lines_of(folder.write("a", filler + "\xb0\xd7"), "GBK") == Lines{filler + "白"}));
  CHECK(lines_of(folder.write("a", "\xe0"), "CP1255") == Lines{"א"});
  CHECK(lines_of(folder.write("a", "\xef\xbb\xbfé"), "CP1252") == Lines{"é"});
  CHECK_THROWS_WITH(lines_of(folder.write("a", "x\n\xc3")), ContainsSubstring("line 2: '\\xc3' is not UTF-8"));
  CHECK_THROWS_WITH(lines_of(folder.write("a", std::string("\xd0\xcf\x11\0", 4))), ContainsSubstring("a workbook"));
}

TEST_CASE("zeros after gzip data are padding, and anything else is damage") {
  const test::ScratchFolder folder;
  const auto padded = [&](const std::string& padding) {
    gzFile packed = gzopen((folder / "a.gz").string().c_str(), "wb1");
    gzputs(packed, "a\n");
    gzclose(packed);
    std::ofstream(folder / "a.gz", std::ios::app | std::ios::binary) << padding;
    return lines_of(folder / "a.gz");
  };
  CHECK(padded(std::string(1, '\0')) == std::vector<std::string>{"a"});
  CHECK(padded(std::string(70000, '\0')) == std::vector<std::string>{"a"});
  CHECK_THROWS_WITH(padded(std::string(9, '\0') + "more"), ContainsSubstring("gzip data is damaged"));
}

TEST_CASE("a stream of lines keeps the tabs beside empty cells") {
  const test::ScratchFolder folder;
  auto reader = io::TextLines(folder.write("a", " \t2\tblue \n\t \n5\t1\t \n x y ")).open();
  for (const char* expected : {"\t2\tblue", "5\t1\t", "x y"}) CHECK(reader.next().value_or("") == expected);
}

TEST_CASE("a CSV file gives the same numbers however it was saved") {
  const std::vector<double> expected{1.5, -2, 0.25, 1200, 7, 8};
  const std::string clean = "a,b,y\n1.5,-2,7\n0.25,1200,8\n";
  std::vector<std::pair<std::string, std::string>> forms = test::saved_forms(clean);
  forms.insert(forms.end(),
               {{"German", "a;b;y\n1,5;-2;7\n0,25;1.200;8\n"},
                {"French", "sep=;\na;b;y\n1,5;−2;7\n25 %;1\u202f200;8\n"},
                {"Excel", "Flats,,,\n,,,\na,b,Y,\n1.50,-2,7,\n2.5E-01,\"1,200\",+8,\n,,,\n"},
                {"pandas", ",a,b,y\n0,1.5,-2,7\n1,.25,1200.0,8\n"},
                {"quoted", "\"a\", \"b \"\"x\"\"\n\",\"y\"\n\"1.5\" , \"-2\",\"7\"\n\"0.25\",\"1200\",\"8\"\n"},
                {"tabs, reordered", "y\ta\tb\n7\t1.5\t-2\n8\t0.25\t1200\n"},
                {"aligned", "# made by hand\n a     b    y\n1.5   -2    7\n0.25  1200  8\n"},
                {"joined",
                 "a,b,y\n1.5,-2,7\n\xef\xbb\xbf"
                 "a,b,y\n0.25,1200,8\n"}});
  for (const auto& [name, content] : forms) {
    INFO(name);
    CHECK(csv_values(content, {.targets = {"y"}}) == expected);
  }
  CHECK(csv_values(clean) == std::vector<double>{1.5, -2, 7, 0.25, 1200, 8});
  CHECK(csv_values("7,1.5,-2\n8,0.25,1200\n", {.targets = {"1"}}) == expected);
  CHECK(csv_values("id,a\nx y,TRUE\nz,false\n", {.ignore = {"id"}}) == std::vector<double>{1, 0});
  for (const auto& [content, options] :
       std::vector<std::pair<std::string, io::CsvOptions>>{{"x\n0\n1\n", {}},
                                                           {"x,y\t\n1e-400,1\t\n", {}},
                                                           {"0,1\n0,1\n", {.header = true}},
                                                           {",0,1\n7,0,1\n", {}},
                                                           {"NA\n1\n", {.missing = 0}},
                                                           {"tags,x\nA|B,0\n\"# 4;C|D\",1\n", {.ignore = {"tags"}}},
                                                           {"p\nq\nr\na;b\n0;1\n", {.skip_lines = 3}}}) {
    INFO(content);
    CHECK(csv_values(content, options) == std::vector<double>{0, 1});
  }
}

TEST_CASE("a CSV file that is broken or ambiguous is refused with the line and the cause") {
  const auto refused = [](const std::string& content, const std::string& message, const io::CsvOptions& options = {}) {
    CHECK_THROWS_WITH(csv_values(content, options), ContainsSubstring("données 1.csv: " + message));
  };
  refused("a,b\n1,2\n3,x\n", "line 3: column 'b' has 'x', which is no number");
  refused("a,b\n1,2\n3,NA\n", "line 3: column 'b' has 'NA', a missing value");
  refused("a,b\n1,2\n3,inf\n", "line 3: column 'b' has 'inf'");
  refused("a,b\n1,2\n3\n4,5\n", "line 3: it has 1 cells, but the table has 2 columns");
  refused("a,b\n1,2\n3,4,5\n4,5\n", "line 3: it has 3 cells");
  refused("a,b\n1,\"2\n3,4\n", "line 2: a quote is opened here");
  refused("a;b\n1,234;2\n", "line 2: column 'a' has '1,234', where the mark may be");
  refused("a;b\n1,5;2\n2.5;3\n", "line 3: '2.5' has another decimal mark");
  refused("n,a\nTotal,1\nx,2\nTotal,3\n", "line 4: the last row is a total", {.ignore = {"n"}});
  refused("a,b\n1,2,3\n4,5,6\n", "line 1: it has 2 cells, but the rows below have 3", {.header = true});
  refused("1,5 200,5\n", "line 1: column '2' has '5 200'");
  refused("1,2o\n3,4\n", "line 1: it has both words and numbers");
  refused("x\n1,5\n2,5\n", "line 1: it has 1 cells, but the rows below have 2");
  refused("a,b\n1,2\n", "0 columns are named 'c'; the names are a, b", {.targets = {"c"}});
  refused("a,b\n", "it has no rows of numbers");
  refused("\n", "it has no rows");
  CHECK(csv_values("a;b\n1,234;2\n", {.decimal = ','}) == std::vector<double>{1.234, 2});
  CHECK(csv_values("x\n1,5\n2,5\n", {.delimiter = ';'}) == std::vector<double>{1.5, 2.5});
  CHECK(csv_values("a,b\n1,\n3,NA\n", {.missing = -1}) == std::vector<double>{1, -1, 3, -1});
}

TEST_CASE("a CSV row that sums up others is never a sample") {
  const io::CsvOptions options{.ignore = {"name"}};
  const std::string header = "name,area,price\n";
  const std::string rows = "Elm,50,100\nFir,70,160\nOak,30,40\n";
  const std::vector<double> samples{50, 100, 70, 160, 30, 40};
  for (const auto& [content, line] : std::vector<std::pair<std::string, std::string>>{
           {rows + "Total:,150,300\n", "line 5"},
           {rows + "All,150,100\n", "line 5"},
           {rows + "Average,50,100\n", "line 5"},
           {rows + "Median (all),50,100\nMAX,70,160\nSource: us,,\n", "line 5"},
           {rows + "Gesamt,150,300\n", "line 5"},
           {rows + ",150,300\n", "line 5"},
           {"Total,150,300\n" + rows, "line 2"},
           {"Elm,50,100\nFir,70,160\nNorth total,120,260\nOak,30,40\n", "line 4"}}) {
    INFO(content);
    CHECK_THROWS_WITH(csv_values(header + content, options), ContainsSubstring(line + ": the "));
    CHECK(csv_values(header + content, {.ignore = {"name"}, .skip_bad_lines = true}) == samples);
  }
  CHECK_THROWS_WITH(csv_values("area,name\n50,Elm\n70,Fir\n60,Mean\n", options), ContainsSubstring("'Mean'"));
  CHECK(csv_values(header + rows + "All,1,2\n", {.ignore = {"name"}, .keep_summaries = true}).size() == 8);
  // A name amid the table, and a category, are samples.
  CHECK(csv_values(header + "Elm,5,1\nTotal Recall,7,2\nOak,3,4\n", options).size() == 6);
  CHECK(csv_values(header + "Average,5,1\nGood,7,2\nAverage,3,4\n", options).size() == 6);
  CHECK(csv_values(header + "Average,5,1\nGood,7,3\nAverage,6,2\nPoor,1,1\n", options).size() == 8);
}

TEST_CASE("no row or column of a CSV file is dropped unseen") {
  const std::string numbered = "street,price\nElm,1\n# 12 Fir,2\n# checked in May\nOak,4\n";
  CHECK_THROWS_WITH(csv_values(numbered, {.ignore = {"street"}}), ContainsSubstring("line 3: '# 12 Fir' may start"));
  CHECK_THROWS_WITH(csv_values("# 12 Fir,2\nElm,1\n", {.ignore = {"1"}, .header = false}),
                    ContainsSubstring("line 1: '# 12 Fir'"));
  CHECK(csv_values(numbered, {.ignore = {"street"}, .comments = true}) == std::vector<double>{1, 4});
  CHECK(csv_values(numbered, {.ignore = {"street"}, .skip_bad_lines = true, .comments = false}) ==
        std::vector<double>{1, 2, 4});
  CHECK(csv_values("a,b\n1,2\n# 3,4\n") == std::vector<double>{1, 2});

  CHECK_THROWS_WITH(csv_values("a,,c\n1,,3\n4,5,6\n"), ContainsSubstring("line 3: column 2 has '5', but no name"));
  CHECK_THROWS_WITH(csv_values(",b\n50,1\n72,2\n"), ContainsSubstring("line 2: column 1 has '50', but no name"));
  CHECK_THROWS_WITH(csv_values(",b\n0.5,1\n", {.skip_bad_lines = true}), ContainsSubstring("but no name"));
  CHECK(csv_values("a,,c\n1,2,3\n", {.ignore = {"2"}}) == std::vector<double>{1, 3});
  CHECK(csv_values("a,,c\n1,2,3\n", {.targets = {"2"}}) == std::vector<double>{1, 3, 2});
  CHECK(csv_values(",b\n0,5\n1,6\n0,7\n") == std::vector<double>{5, 6, 7});
  CHECK(csv_values("\"\",b\nMazda,5\nFiat,6\n") == std::vector<double>{5, 6});
  std::string shuffled = ",b\n";
  for (int row = 0; row < 25; ++row) shuffled += std::to_string(row * 7 % 31) + ",1\n";
  CHECK(csv_values(shuffled) == std::vector<double>(25, 1));
  std::string prices = ",b\n";
  for (int row = 0; row < 25; ++row) prices += std::to_string(900 + row * 7 % 31) + ",1\n";
  CHECK_THROWS_WITH(csv_values(prices), ContainsSubstring("but no name"));

  CHECK_THROWS_WITH(csv_values("a\tb\n280.500\t2\n"), ContainsSubstring("line 2: column 'a' has '280.500', where"));
  CHECK(csv_values("280.500 2.125\n") == std::vector<double>{280.5, 2.125});
  CHECK(csv_values("a\tb\n280.500\t2.5\n") == std::vector<double>{280.5, 2.5});
  CHECK(csv_values("a\tb\n280.500\t2,5\n") == std::vector<double>{280500, 2.5});
}

TEST_CASE("a CSV table and a CSV stream give the same batches, and count the rows that they skip") {
  const test::ScratchFolder folder;
  const auto path = folder.write("a.csv", "a,y,b\n1,2,3\n4,x,6\n7,1e99,9\n5,6,7\n");
  const io::CsvOptions options{.targets = {"y"}, .skip_bad_lines = true};
  const auto table = io::read_csv(path, options);
  CHECK(table.skipped == 2);
  CHECK(table.feature_names == std::vector<std::string>{"a", "b"});
  CHECK(std::get<1>(table[1]).item() == 6);
  const auto check = [](auto loader) {
    const auto [x, y] = *loader.begin();
    CHECK((x.dims() == Dims{2, 2} && x.to_vector() == std::vector<float>{1, 3, 5, 7}));
    CHECK(y.to_vector() == std::vector<float>{2, 6});
  };
  check(data::DataLoader{table, data::BatchSampler{data::InOrder{table.size()}, 8}});
  check(data::DataLoader{io::CsvStream(path, options), data::StreamSampler{8}});
}

TEST_CASE("a DeepSpeed config gives its curriculum") {
  for (const auto& [name, content] : test::saved_forms(deepspeed_config)) {
    INFO(name);
    const io::DataEfficiency read = read_deepspeed(content);
    CHECK((read.seed == 7 && read.epochs == 3 && read.workers == 0));
    const data::CurriculumSampler sampler(4, read.metrics, {.micro_batch = 4});
    CHECK(sampler.batches({0, 24})[0] == data::Selection{{1, 1, 1, 1}, 0, std::nullopt, {32, 1}});
    CHECK(sampler.batches({0, 49})[0].difficulties == std::vector<Index>{40, 4});
  }
  CHECK(read_deepspeed(test::replaced(deepspeed_config, "true, \"num", "false, \"num")).metrics.empty());
}

TEST_CASE("a bad config is refused with its key") {
  const auto refused = [](const char* old, const std::string& fresh, const std::string& message) {
    CHECK_THROWS_WITH(read_deepspeed(test::replaced(deepspeed_config, old, fresh)), ContainsSubstring(message));
  };
  refused("num_epochs", "num_epoch",
          "'data_efficiency.data_sampling.num_epoch' is no key that is known; the nearest is 'num_epochs'");
  refused("7,", "\"7\",", "'data_efficiency.seed' must be a whole number from 0");
  refused("7,", "7.5,", "but it is 7.5");
  refused("7,", "7, \"seed\": 8,", "the key 'seed' is given twice");
  refused("7,", "7,,", "ds.json: it is not valid JSON: parse error at line 1");
  refused("7,", std::string(100000, '['), "nested more than 64 deep");
  refused(", \"root_degree\": 2", "", "length.schedule_config.root_degree' is missing");
  refused("[30]", "[]", "must rise, and have one entry fewer");
  refused("fixed_root", "custom", "gives no pacing");
  refused("fixed_root", "root", "must be one of fixed_linear, fixed_root");
  refused("\"rarity\"", "\"other\"", "other' needs a value for each sample");
}
