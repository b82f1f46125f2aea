// The handlers that the tests share, in one file because XLA's header takes seconds to compile.

#include <cfenv>
#include <chrono>
#include <cstring>
#include <exception>
#include <sstream>
#include <stdexcept>
#include <thread>
#include <utility>

#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;
using Floats = ffi::Buffer<ffi::F32>;
using Integers = ffi::Buffer<ffi::S32>;
using Text = ffi::Result<ffi::Buffer<ffi::U8>>;

static ffi::Error Write(const std::string& text, Text result) {
  std::memset(result->typed_data(), 0, result->element_count());
  text.copy(reinterpret_cast<char*>(result->typed_data()), result->element_count());
  return ffi::Error::Success();
}

static void WriteBytes(std::ostream& out, const void* data, size_t size) {
  for (size_t i = 0; i < size; ++i) out << ' ' << int{static_cast<const uint8_t*>(data)[i]};
}

static void WriteBuffer(std::ostream& out, ffi::AnyBuffer buffer) {
  out << "dtype " << static_cast<int>(buffer.element_type()) << " shape";
  for (int64_t extent : buffer.dimensions()) out << ' ' << extent;
}

static void WriteAttributes(std::ostream& out, const XLA_FFI_Attrs& attributes) {
  auto width = [](XLA_FFI_DataType dtype) { return ffi::ByteWidth(static_cast<ffi::DataType>(dtype)); };
  for (int64_t i = 0; i < attributes.size; ++i) {
    out << std::string_view(attributes.names[i]->ptr, attributes.names[i]->len) << ':';
    if (attributes.types[i] == XLA_FFI_AttrType_SCALAR) {
      auto* scalar = static_cast<XLA_FFI_Scalar*>(attributes.attrs[i]);
      WriteBytes(out << "scalar " << int{scalar->dtype}, scalar->value, width(scalar->dtype));
    } else if (attributes.types[i] == XLA_FFI_AttrType_ARRAY) {
      auto* array = static_cast<XLA_FFI_Array*>(attributes.attrs[i]);
      WriteBytes(out << "array " << int{array->dtype}, array->data, array->size * width(array->dtype));
    } else if (attributes.types[i] == XLA_FFI_AttrType_STRING) {
      auto* string = static_cast<XLA_FFI_ByteSpan*>(attributes.attrs[i]);
      WriteBytes(out << "string", string->ptr, string->len);
    } else {
      WriteAttributes(out << '{', *static_cast<XLA_FFI_Attrs*>(attributes.attrs[i]));
      out << '}';
    }
    out << ';';
  }
}

struct Frame {
  const XLA_FFI_Attrs* attributes;
};

template <>
struct ffi::AttrDecoding<Frame> {
  using Type = Frame;
  static std::optional<Frame> Decode(XLA_FFI_AttrType, void* attributes, DiagnosticEngine&) {
    return Frame{static_cast<XLA_FFI_Attrs*>(attributes)};
  }
};

// Its first result tells all that it was given. The bytes of each other result count up from 0.
static ffi::Error DescribeAll(ffi::RemainingArgs operands, Frame frame, Text text, ffi::RemainingRets results) {
  std::ostringstream out;
  for (size_t i = 0; i < operands.size(); ++i) {
    ffi::AnyBuffer operand = *operands.get<ffi::AnyBuffer>(i);
    WriteBuffer(out, operand);
    WriteBytes(out << " bytes", operand.untyped_data(), operand.size_bytes());
    out << '\n';
  }
  for (size_t i = 0; i < results.size(); ++i) {
    ffi::AnyBuffer result = **results.get<ffi::AnyBuffer>(i);
    WriteBuffer(out << "gives ", result);
    out << '\n';
    for (size_t at = 0; at < result.size_bytes(); ++at) static_cast<uint8_t*>(result.untyped_data())[at] = at % 64;
  }
  WriteAttributes(out, *frame.attributes);
  return Write(out.str(), text);
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(
    Describe, DescribeAll, ffi::Ffi::Bind().RemainingArgs().Attrs<Frame>().Ret<ffi::Buffer<ffi::U8>>().RemainingRets());

// Adds the reverse of its second operand to its first, which goes wrong if the two are one buffer.
static ffi::Error Accumulate(Floats sum, Floats term, ffi::Result<Floats> result) {
  if (sum.typed_data() != result->typed_data()) return ffi::Error::InvalidArgument("not in place");
  for (size_t i = 0, n = sum.element_count(); i < n; ++i) result->typed_data()[i] += term.typed_data()[n - 1 - i];
  return ffi::Error::Success();
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(AddReversed, Accumulate, ffi::Ffi::Bind().Arg<Floats>().Arg<Floats>().Ret<Floats>());

static std::string journal;

static ffi::Error Append(Integers number) {
  journal += std::to_string(*number.typed_data()) + " ";
  return ffi::Error::Success();
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(Record, Append, ffi::Ffi::Bind().Arg<Integers>());

// No handler, although it is exported too.
extern "C" const char* TakeJournal() {
  static std::string taken;
  taken = std::exchange(journal, "");
  return taken.c_str();
}

struct Unrelated {
  virtual ~Unrelated() = default;
};
struct Mixed : Unrelated, std::exception {};

static ffi::Error Refuse(Integers code, ffi::Result<Integers> result) {
  *result->typed_data() = std::uncaught_exceptions();
  switch (*code.typed_data()) {
    case 0: return ffi::Error::Success();
    case -1: throw std::out_of_range("too far");
    case -2: throw 7;
    case -3: std::rethrow_exception(std::make_exception_ptr(std::runtime_error("saved")));
    case -4: throw Mixed();
    default: return ffi::Error(static_cast<ffi::ErrorCode>(*code.typed_data()), "as asked");
  }
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(Fail, Refuse, ffi::Ffi::Bind().Arg<Integers>().Ret<Integers>());

// Gives the address's remainder by the alignment, or -1 if there is no memory.
static ffi::Error Borrow(ffi::ScratchAllocator scratch, int64_t size, int64_t alignment, ffi::Result<Integers> result) {
  std::optional<void*> first = scratch.Allocate(size, alignment), second = scratch.Allocate(size, alignment);
  *result->typed_data() = -1;
  if (!first || !second) return ffi::Error::Success();
  std::memset(*first, 1, size);
  std::memset(*second, 2, size);
  if (std::memchr(*first, 2, size)) return ffi::Error::Internal("the allocations overlap");
  *result->typed_data() = (reinterpret_cast<uintptr_t>(*first) | reinterpret_cast<uintptr_t>(*second)) % alignment;
  return ffi::Error::Success();
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(Scratch, Borrow,
    ffi::Ffi::Bind().Ctx<ffi::ScratchAllocator>().Attr<int64_t>("size").Attr<int64_t>("alignment").Ret<Integers>());

// A late task squares each element, and fails on a negative one. Also gives the pool's size, and the tasks that it ran.
static ffi::Future Share(ffi::ThreadPool pool, Integers x, ffi::Result<Integers> y, ffi::Result<Integers> counts) {
  ffi::CountDownPromise done(x.element_count());
  ffi::Future future(done);
  int32_t *from = x.typed_data(), *to = y->typed_data(), *elsewhere = counts->typed_data() + 1;
  counts->typed_data()[0] = pool.num_threads();
  *elsewhere = 0;
  for (size_t i = 0; i < x.element_count(); ++i) {
    pool.Schedule([=, caller = std::this_thread::get_id()]() mutable {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
      __atomic_add_fetch(elsewhere, std::this_thread::get_id() != caller, __ATOMIC_RELAXED);
      to[i] = from[i] * from[i];
      done.CountDown(from[i] < 0 ? ffi::Error::InvalidArgument("negative") : ffi::Error::Success());
    });
  }
  return future;
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(
    Squares, Share, ffi::Ffi::Bind().Ctx<ffi::ThreadPool>().Arg<Integers>().Ret<Integers>().Ret<Integers>());

struct Counter {
  static ffi::TypeId id;
  int32_t count;
  explicit Counter(int32_t start) : count(start) { journal += "+" + std::to_string(start) + " "; }
  ~Counter() { journal += "-" + std::to_string(count) + " "; }
};
ffi::TypeId Counter::id = {};

extern "C" {
XLA_FFI_TypeId* counter_id = &Counter::id;
XLA_FFI_TypeInfo counter_info = ffi::MakeTypeInfo<Counter>();
}

static ffi::ErrorOr<std::unique_ptr<Counter>> Start(int64_t start) {
  if (start < 0) return ffi::Unexpected(ffi::Error::InvalidArgument("a negative start"));
  return std::make_unique<Counter>(start);
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(Instantiate, Start, ffi::Ffi::BindInstantiate().Attr<int64_t>("start"));

static ffi::ErrorOr<std::unique_ptr<Counter>> Follow(Counter* earlier) { return Start(earlier->count + 100); }
XLA_FFI_DEFINE_HANDLER_SYMBOL(Prepare, Follow, ffi::Ffi::BindPrepare().Ctx<ffi::State<Counter>>());
XLA_FFI_DEFINE_HANDLER_SYMBOL(Initialize, Follow, ffi::Ffi::BindInitialize().Ctx<ffi::Prepared<Counter>>());

static ffi::Error Step(Counter* counter, ffi::Result<Integers> result) {
  *result->typed_data() = counter->count++;
  return ffi::Error::Success();
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(Count, Step, ffi::Ffi::Bind().Ctx<ffi::State<Counter>>().Ret<Integers>());
XLA_FFI_DEFINE_HANDLER_SYMBOL(CountInRun, Step, ffi::Ffi::Bind().Ctx<ffi::Initialized<Counter>>().Ret<Integers>());

static ffi::Error Identify(ffi::RunId run, int32_t device, ffi::Result<Integers> result) {
  result->typed_data()[0] = run.run_id;
  result->typed_data()[1] = device;
  return ffi::Error::Success();
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(Where, Identify, ffi::Ffi::Bind().Ctx<ffi::RunId>().Ctx<ffi::DeviceOrdinal>().Ret<Integers>());

#if XLA_FFI_API_MINOR >= 6
static ffi::Error Place(ffi::LogicalDeviceInfo device, ffi::Result<Integers> result) {
  std::memcpy(result->typed_data(), &device, sizeof device);
  return ffi::Error::Success();
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(Coordinates, Place, ffi::Ffi::Bind().Ctx<ffi::LogicalDeviceInfo>().Ret<Integers>());
#endif

// Gives the address of each operand modulo 64, and then its own.
static ffi::Error Locate(ffi::RemainingArgs operands, ffi::Result<Integers> result) {
  for (size_t i = 0; i <= operands.size(); ++i) {
    void* data = i < operands.size() ? operands.get<ffi::AnyBuffer>(i)->untyped_data() : result->untyped_data();
    result->typed_data()[i] = reinterpret_cast<uintptr_t>(data) % 64;
  }
  return ffi::Error::Success();
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(Misalignments, Locate, ffi::Ffi::Bind().RemainingArgs().Ret<Integers>());

// No handler either. From now on the thread flushes subnormals and rounds upwards.
extern "C" void Unsettle() {
  std::fesetround(FE_UPWARD);
#if defined(__x86_64__)
  __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040);
#else
  uint64_t state;
  asm volatile("mrs %0, fpcr" : "=r"(state));
  asm volatile("msr fpcr, %0" : : "r"(state | 1 << 24));
#endif
}

extern "C" int RoundsToNearest() { return std::fegetround() == FE_TONEAREST; }

// Copies its operand, and unsettles its own thread and those of the pool.
static ffi::Future Disturb(ffi::ThreadPool pool, Floats x, ffi::Result<Floats> y) {
  std::memcpy(y->typed_data(), x.typed_data(), x.size_bytes());
  Unsettle();
  ffi::CountDownPromise done(8);
  ffi::Future future(done);
  for (int i = 0; i < 8; ++i) {
    pool.Schedule([done]() mutable {
      Unsettle();
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
      done.CountDown();
    });
  }
  return future;
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(
    Unsettling, Disturb, ffi::Ffi::Bind().Ctx<ffi::ThreadPool>().Arg<Floats>().Ret<Floats>());

static ffi::Error Ignore(void*) { return ffi::Error::Success(); }
XLA_FFI_DEFINE_HANDLER_SYMBOL(NeedsStream, Ignore, ffi::Ffi::Bind().Ctx<ffi::PlatformStream<void*>>());
XLA_FFI_DEFINE_HANDLER_SYMBOL(NeedsUserData, Ignore, ffi::Ffi::Bind().Ctx<ffi::UserData<Counter>>());

// As if built with other headers: it claims a version, and calls the function after the last that version 0.6 has.
extern "C" {
int claimed_version[2];

XLA_FFI_Error* OfAnotherVersion(XLA_FFI_CallFrame* frame) {
  if (auto* extension = reinterpret_cast<XLA_FFI_Metadata_Extension*>(frame->extension_start)) {
    extension->metadata->api_version.major_version = claimed_version[0];
    extension->metadata->api_version.minor_version = claimed_version[1];
    return nullptr;
  }
  return reinterpret_cast<XLA_FFI_Error* (*const*)(void*)>(&frame->api->XLA_FFI_Error_Create)[21](nullptr);
}
}
