# `moonkern.codecs`, behind mk.image.
IMAGE_SOURCES := $(wildcard image/*.c)
IMAGE_OBJECTS := $(IMAGE_SOURCES:%.c=$(BUILD)/%.o)
IMAGE_LIBRARIES := -lpng -ljpeg
CODECS := $(BUILD)/moonkern/codecs.so

PACKAGES += libpng-dev libjpeg-dev
TEST_PACKAGES += imagemagick

module: $(CODECS)

$(CODECS): $(IMAGE_OBJECTS) $(addprefix $(BUILD)/csrc/,base/error.o base/memory.o base/text.o runtime/replace.o)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -o $@ $^ $(IMAGE_LIBRARIES) -lm

.PHONY: install-codecs
install-module: install-codecs

install-codecs: $(CODECS)
	install -D -m 755 $< '$(DESTDIR)$(INST_LIBDIR)/moonkern/codecs.so'

tidy: $(IMAGE_SOURCES:%.c=$(BUILD)/%.tidy)

-include $(IMAGE_SOURCES:%.c=$(BUILD)/%.d)
