# STM32F407G-DISC1 with an SHT30. New files are picked up by wildcard.
#
#   make build   board/*.c and src/*.c -> build/firmware.elf
#   make test    each test/test_*.c -> one program for this computer, which is then run
#   make clean

CROSS   ?= arm-none-eabi-
OPT     ?= -O2
HOST_CC ?= gcc

# On Windows make may run its recipes in cmd.exe, whose echo keeps the quotes.
ifeq ($(shell echo "sh"),"sh")
  native        = $(subst /,\,$1)
  make_folder   = if not exist $(call native,$1) mkdir $(call native,$1)
  remove_file   = if exist $(call native,$1) del $(call native,$1)
  remove_folder = if exist $(call native,$1) rmdir /s /q $(call native,$1)
else
  native        = $1
  make_folder   = mkdir -p $1
  remove_file   = rm -f $1
  remove_folder = rm -rf $1
endif
EXE := $(if $(filter Windows_NT,$(OS)),.exe)

COMMON_FLAGS := -std=c11 -g -Wall -Wextra -Werror -Iboard -Isrc -MMD -MP
CPU_FLAGS    := -mcpu=cortex-m4 -mthumb -mfpu=fpv4-sp-d16 -mfloat-abi=hard
CROSS_FLAGS  := $(CPU_FLAGS) $(COMMON_FLAGS) $(OPT) -ffunction-sections -fdata-sections
LINK_FLAGS   := $(CPU_FLAGS) -T stm32f407vg.ld -nostartfiles --specs=nano.specs --specs=nosys.specs \
                -Wl,--gc-sections -Wl,-Map=build/firmware.map

OBJECTS      := $(patsubst %.c,build/arm/%.o,$(notdir $(sort $(wildcard board/*.c src/*.c))))
HOST_OBJECTS := $(patsubst src/%.c,build/host/%.o,$(filter-out src/main.c,$(sort $(wildcard src/*.c))))
TESTS        := $(patsubst test/%.c,%,$(sort $(wildcard test/test_*.c)))

vpath %.c board src

.PHONY: build test clean
.DELETE_ON_ERROR:

build: build/firmware.elf

# A folder's time changes when a source is deleted from it.
build/firmware.elf: $(OBJECTS) stm32f407vg.ld board src
	$(CROSS)gcc $(LINK_FLAGS) $(OBJECTS) -lm -o $@

build/arm/%.o: %.c Makefile | build/arm
	$(CROSS)gcc $(CROSS_FLAGS) -c $< -o $@

test: $(addprefix run-,$(TESTS))
	$(if $(TESTS),,$(error No test/test_*.c exists, so nothing was tested))

$(addprefix run-,$(TESTS)): run-%: build/host/%$(EXE)
	$(call native,$<)

# A test takes only what it calls from the archive, so it can define its own stand-ins for the hardware.
$(TESTS:%=build/host/%$(EXE)): build/host/%$(EXE): test/%.c build/host/libsrc.a Makefile
	$(HOST_CC) $(COMMON_FLAGS) $< build/host/libsrc.a -lm -o $@

build/host/libsrc.a: $(HOST_OBJECTS) src | build/host
	@$(call remove_file,$@)
	$(AR) rcs $@ $(HOST_OBJECTS)

build/host/%.o: src/%.c Makefile | build/host
	$(HOST_CC) $(COMMON_FLAGS) -c $< -o $@

build/arm build/host:
	@$(call make_folder,$@)

clean:
	$(call remove_folder,build)

-include $(wildcard build/*/*.d)
