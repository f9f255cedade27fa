// image_user FILE...: prints each picture's width, or why it cannot be read. It can have a stb_image of its own.
#if defined(OWN_STB_BEFORE)
#define STB_IMAGE_IMPLEMENTATION
#define STBI_ONLY_PNM
#include <stb/stb_image.h>
#endif

#include <iostream>
#include <sampan/vision/image_io.hpp>

#if defined(OWN_STB_AFTER)
#define STB_IMAGE_IMPLEMENTATION
#include <stb/stb_image.h>
#if defined(STBI_NO_PNG) || defined(STBI_NO_STDIO) || defined(STB_IMAGE_STATIC)
#error "Sampan's settings of stb reached the program"
#endif
#endif

int main(int argc, char** argv) {
#if defined(OWN_STB_BEFORE) || defined(OWN_STB_AFTER)
  if (stbi_info("absent", nullptr, nullptr, nullptr) != 0) return 1;
#endif
  for (int i = 1; i < argc; ++i) {
    try {
      const sampan::vision::Image image = sampan::vision::read_image(argv[i]);
      std::cout << argv[i] << ": " << image.width() << " wide\n";
    } catch (const sampan::IoError& error) {
      std::cout << error.what() << '\n';
    }
  }
}
