/* Reads a picture, and cuts out the square that a classifier looks at. */
#ifndef PICTURE_H
#define PICTURE_H

typedef struct Picture {
  int width, height;
  float *pixels; /* rows of red, green and blue, from 0 to 1; free() them */
} Picture;

/* Reads a binary PPM file, and gives null or what is wrong with it. */
const char *read_picture(const char *path, Picture *picture);

/* Scales the largest centred part that has the shape of the result to three planes. */
void scale_centre(const Picture *picture, float *planes, int height, int width);

#endif
