// The model of model.py, on the kernels that its run recorded.
#pragma once

#include <nereid/device.h>

/// Runs the model in the file that model.py wrote, at the recorded number of rows and at two
/// others, and prints a line for the device. With `compare`, the outputs must be PyTorch's.
bool runModel(nereid::Device device, const char *file, bool compare);
