#pragma once

/// Trains in the program's second source file, and returns the last loss.
float train();
