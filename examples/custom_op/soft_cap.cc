// limit * tanh(gain * x / limit), which follows gain * x near 0 and never passes the limit, and its gradient.

#include <cmath>

#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;
using Floats = ffi::Buffer<ffi::F32>;

static ffi::Error Forward(Floats x, float gain, float limit, ffi::Result<Floats> y) {
  if (!(limit > 0)) return ffi::Error::InvalidArgument("the limit must be positive");
  if (y->element_count() != x.element_count()) return ffi::Error::InvalidArgument("the shapes differ");
  for (size_t i = 0; i < x.element_count(); ++i) {
    y->typed_data()[i] = limit * std::tanh(gain * x.typed_data()[i] / limit);
  }
  return ffi::Error::Success();
}

// From the gradient with respect to y, gives that with respect to x.
static ffi::Error Backward(Floats y, Floats dy, float gain, float limit, ffi::Result<Floats> dx) {
  if (dy.element_count() != y.element_count() || dx->element_count() != y.element_count()) {
    return ffi::Error::InvalidArgument("the shapes differ");
  }
  for (size_t i = 0; i < y.element_count(); ++i) {
    float t = y.typed_data()[i] / limit;
    dx->typed_data()[i] = dy.typed_data()[i] * gain * (1 - t * t);
  }
  return ffi::Error::Success();
}

XLA_FFI_DEFINE_HANDLER_SYMBOL(
    SoftCap, Forward,
    ffi::Ffi::Bind().Arg<Floats>().Attr<float>("gain").Attr<float>("limit").Ret<Floats>());

XLA_FFI_DEFINE_HANDLER_SYMBOL(
    SoftCapGradient, Backward,
    ffi::Ffi::Bind().Arg<Floats>().Arg<Floats>().Attr<float>("gain").Attr<float>("limit").Ret<Floats>());
