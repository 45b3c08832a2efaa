/* A lake that a storm fills and a weir drains. It reads input.txt and rain.txt, and writes
 * output.csv. It knows nothing about Sounding. */
#include <math.h>
#include <stdio.h>

static const double CATCHMENT = 80e6; /* m2 */
static const double DAM = 2.0;        /* m above the weir */

int main(void) {
    double area, width, runoff, rain, level = 0;
    FILE *input = fopen("input.txt", "r"), *storm = fopen("rain.txt", "r");
    FILE *output = fopen("output.csv", "w");
    if (!input || !storm || !output ||
        fscanf(input, " area %lf width %lf runoff %lf", &area, &width, &runoff) != 3) {
        fprintf(stderr, "cannot read the input files\n");
        return 1;
    }
    fprintf(output, "hour,outflow,level\nh,m3/s,m\n");
    for (int hour = 1; fscanf(storm, "%lf", &rain) == 1; hour++) {
        double inflow = runoff * CATCHMENT * rain / 1000 / 3600;
        for (int minute = 0; minute < 60; minute++)
            level += 60 * (inflow - 1.7 * width * pow(level, 1.5)) / (area * 1e6);
        if (level > DAM) {
            fprintf(stderr, "the lake overtops its dam in hour %d\n", hour);
            return 3;
        }
        fprintf(output, "%d,%.17g,%.17g\n", hour, 1.7 * width * pow(level, 1.5), level);
    }
    return fclose(output) != 0;
}
