# `make rock` writes a rockspec that names this checkout as its source, and packs the last commit as a source rock.
.PHONY: rock

rock:
	@mkdir -p '$(BUILD)'
	$(LUA) -e 'io.write((io.read("a"):gsub("\"git%+file://%.\"", function() return ("%q"):format("git+file://" .. os.getenv("PWD")) end)))' \
		< rockspec/moonkern-dev-1.rockspec > '$(BUILD)/moonkern-dev-1.rockspec'
	cd '$(BUILD)' && luarocks --lua-version 5.4 pack moonkern-dev-1.rockspec
