// The mean reading of each sensor, from memory that the program already has.
#include <keyfold/keyfold.h>

#include <array>
#include <iostream>
#include <span>

int main() try {
  const std::array<float, 5> readings = {20.5F, 3, 21.5F, 4, 8};
  const auto x = keyfold::Tensor::borrow(std::span(readings));
  const keyfold::Plan sensors(keyfold::Tensor::of<int>({0, 2, 0, 2, 2}));

  const keyfold::Tensor means =
      keyfold::segment_reduce(x, sensors, {}, keyfold::Reduce::Mean, {.fill = -1.0});
  std::cout << means << '\n';
  return means.to_vector<float>() == std::vector<float>{21, -1, 5} ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
