/* Says what a picture shows, with a network whose input is called "image" and its output "logits".
 *
 *   python prepare.py resnet18      (without the word: a tiny network that tells stripes apart)
 *   cmake -B build && cmake --build build
 *   build/classify picture.ppm labels.txt */
#include "classifier.h"
#include "picture.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CLASSES = CLASSIFIER_LOGITS_COUNT, SHOWN = CLASSES < 5 ? CLASSES : 5 };

static float image[CLASSIFIER_IMAGE_COUNT], logits[CLASSES];
static char labels[CLASSES][256];

static void fail(const char *place, const char *problem) {
  fprintf(stderr, "%s: %s\n", place, problem);
  exit(1);
}

static void read_labels(const char *path) {
  FILE *file = fopen(path, "r");
  for (int index = 0; index < CLASSES; ++index) {
    if (!file || !fgets(labels[index], sizeof(labels[index]), file))
      fail(path, "cannot read a line for each of the network's classes");
    labels[index][strcspn(labels[index], "\r\n")] = '\0';
  }
  fclose(file);
}

/* Networks that were trained on ImageNet expect each colour in units of its deviation there. */
static void read_image(const char *path) {
  static const int shape[] = CLASSIFIER_IMAGE_SHAPE;
  static const float mean[] = {0.485f, 0.456f, 0.406f}, deviation[] = {0.229f, 0.224f, 0.225f};
  Picture picture;
  const char *problem = read_picture(path, &picture);
  if (problem)
    fail(path, problem);
  scale_centre(&picture, image, shape[2], shape[3]);
  free(picture.pixels);
  for (int index = 0; index < CLASSIFIER_IMAGE_COUNT; ++index) {
    int colour = index / (shape[2] * shape[3]);
    image[index] = (image[index] - mean[colour]) / deviation[colour];
  }
}

static void classify(void) {
  tenon_thread_pool *pool;
  tenon_context *context = NULL;
  tenon_context_options options = TENON_CONTEXT_OPTIONS_INIT;
  tenon_status status = tenon_thread_pool_create(0, NULL, &pool);
  options.executor = tenon_thread_pool_executor(pool);
  if (status || (status = tenon_context_create(&classifier_module, &options, &context)))
    fail("classifier", tenon_status_message(status));
  if (classifier_run(context, image, logits))
    fail("classifier", tenon_context_error(context));
  tenon_context_destroy(context);
  tenon_thread_pool_destroy(pool);
}

static int by_falling_logit(const void *first, const void *second) {
  float a = logits[*(const int *)first], b = logits[*(const int *)second];
  return (a < b) - (a > b);
}

static void print_likeliest(void) {
  int order[CLASSES];
  for (int index = 0; index < CLASSES; ++index)
    order[index] = index;
  qsort(order, CLASSES, sizeof(int), by_falling_logit);
  double largest = logits[order[0]], sum = 0;
  for (int index = 0; index < CLASSES; ++index)
    sum += exp(logits[index] - largest);
  for (int rank = 0; rank < SHOWN; ++rank)
    printf("%6.2f%%  %s\n", 100 * exp(logits[order[rank]] - largest) / sum, labels[order[rank]]);
}

int main(int count, char **arguments) {
  if (count != 3)
    fail("usage", "classify PICTURE.ppm LABELS.txt");
  read_image(arguments[1]);
  read_labels(arguments[2]);
  classify();
  print_likeliest();
  return 0;
}
