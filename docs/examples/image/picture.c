/* The PPM format, and scaling by the mean over each pixel's area. */
#include "picture.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LARGEST_FIELD = 65535 };

/* A number of the header and the one space after it, or 0. */
static int read_field(FILE *file) {
  int next = getc(file), value = 0;
  for (int in_comment = 0; next != EOF && (in_comment || next == '#' || isspace(next));
       next = getc(file))
    in_comment = next == '#' || (in_comment && next != '\n' && next != '\r');
  for (; isdigit(next) && value <= LARGEST_FIELD; next = getc(file))
    value = value * 10 + (next - '0');
  return isspace(next) && value <= LARGEST_FIELD ? value : 0;
}

static const char *read_contents(FILE *file, Picture *picture) {
  char magic[2];
  if (fread(magic, 1, 2, file) != 2 || memcmp(magic, "P6", 2) != 0)
    return "this is not a binary PPM file; convert it, as with `convert cat.jpg cat.ppm`";
  picture->width = read_field(file);
  picture->height = read_field(file);
  int white = read_field(file);
  if (!picture->width || !picture->height || !white)
    return "the header is damaged";
  size_t count = (size_t)picture->width * picture->height;
  if (!(picture->pixels = calloc(count, 3 * sizeof(float))))
    return "the picture is too large";
  for (size_t index = 0; index < 3 * count; ++index) {
    int high = white > 255 ? getc(file) : 0, low = getc(file);
    if (low == EOF)
      return "the file is truncated";
    picture->pixels[index] = (float)(high * 256 + low) / (float)white;
  }
  return NULL;
}

const char *read_picture(const char *path, Picture *picture) {
  picture->pixels = NULL;
  FILE *file = fopen(path, "rb");
  if (!file)
    return strerror(errno);
  const char *problem = read_contents(file, picture);
  fclose(file);
  return problem;
}

/* How much of the pixel at `position` lies in the span of `size` from `start`. */
static double overlap(int position, double start, double size) {
  return fmin(position + 1, start + size) - fmax(position, start);
}

void scale_centre(const Picture *picture, float *planes, int height, int width) {
  double step = fmin((double)picture->height / height, (double)picture->width / width);
  for (int y = 0; y < height; ++y) {
    for (int x = 0; x < width; ++x) {
      double top = picture->height / 2.0 + (y - height / 2.0) * step;
      double left = picture->width / 2.0 + (x - width / 2.0) * step;
      double sums[3] = {0, 0, 0};
      for (int row = (int)top; row < top + step && row < picture->height; ++row) {
        for (int column = (int)left; column < left + step && column < picture->width; ++column) {
          const float *pixel = picture->pixels + ((size_t)row * picture->width + column) * 3;
          for (int colour = 0; colour < 3; ++colour)
            sums[colour] += pixel[colour] * overlap(row, top, step) * overlap(column, left, step);
        }
      }
      for (int colour = 0; colour < 3; ++colour)
        planes[(colour * height + y) * width + x] = (float)(sums[colour] / (step * step));
    }
  }
}
